#!/usr/bin/env bash
# Install into the ROS 2 workspace that is the current folder. Arguments go to colcon build.
set -euo pipefail
package=$(realpath "$(dirname "$0")/..")
python=${PYTHON:-/usr/bin/python3}  # the one that the distribution's rclpy is built for

fail() { echo "install.sh: $1" >&2; exit 1; }
[ -n "${ROS_DISTRO:-}" ] || fail "source ROS 2 first, as in: source /opt/ros/jazzy/setup.bash"
[ -d src ] || fail "run it in the workspace's root, above src"
command -v rosdep >/dev/null && "$python" -c 'import colcon_core' 2>/dev/null ||
  fail "rosdep and colcon are needed: sudo apt install ros-dev-tools"

rosdep install --from-paths "$package" --ignore-src -y
"$python" -m venv --system-site-packages venv
touch venv/COLCON_IGNORE
venv/bin/python -m pip install --upgrade pip
# ROS's messages are compiled against the system's numpy, and work with any later one of its major version.
numpy=$("$python" -s -c 'import numpy; print(numpy.__version__)')
venv/bin/python -m pip install -r "$package/tools/beside_ros.txt" "numpy>=$numpy,==${numpy%%.*}.*" "$package${EXTRAS:+[$EXTRAS]}"
# The node's script gets the Python that runs colcon.
venv/bin/python -m colcon build --packages-select pcreg_ros "$@"
echo "Installed. Now run: source install/setup.bash"
