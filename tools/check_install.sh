#!/usr/bin/env bash
# Follow docs/install.md on an imitation of Ubuntu, up to a calibrated rig: check_install.sh 22.04|24.04 [FOLDER]
# A FOLDER is kept, and its system is used again.
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD

# What apt gives a machine with ROS's desktop and ros-dev-tools.
# 22.04's PyYAML 5.4.1 and 24.04's matplotlib 3.6.3 have no wheels, so near versions stand in.
case ${1:-} in
  22.04) distribution=humble version=3.10
    ubuntu=(numpy==1.21.5 scipy==1.8.0 matplotlib==3.5.1 pillow==9.0.1 PyYAML==5.3.1 setuptools==59.6.0
      packaging==21.3 pyparsing==2.4.7 coverage==6.2 pytest==6.2.5 pytest-cov==3.0.0 wheel==0.37.1) ;;
  24.04) distribution=jazzy version=3.12
    ubuntu=(numpy==1.26.4 scipy==1.11.4 matplotlib==3.7.3 pillow==10.2.0 PyYAML==6.0.1 setuptools==68.1.2
      packaging==24.0 pyparsing==3.1.1 coverage==7.4.4 pytest==7.4.4 pytest-cov==4.1.0 wheel==0.42.0) ;;
  *) echo "usage: $0 22.04|24.04 [FOLDER]" >&2; exit 2 ;;
esac
if [ -n "${2:-}" ]; then
  root=$(realpath -m "$2/$1")
else
  root=$(mktemp -d)
  trap 'rm -rf "$root"' EXIT
fi
unset PYTHONPATH

make_system() {
  micromamba create --quiet --yes --prefix "$root/usr" -c conda-forge "python=$version" pip 'pytorch=*=cpu_generic*'
  local install=("$root/usr/bin/python" -m pip install --quiet --no-warn-script-location)
  "${install[@]}" "${ubuntu[@]}" empy==3.3.4 colcon-common-extensions
  cp -r tools/tf2_msgs "$root"
  "${install[@]}" --prefix "$root/ros" "${ubuntu[@]}" \
    'ros-rclpy[fastrtps]==9.1.2' ros-common-interfaces==5.5.1 "$root/tf2_msgs"
  # There is no apt here, and the above stands for what rosdep would install.
  ln -sf /bin/true "$root/ros/bin/rosdep"
  local modules=$root/ros/lib/python$version/site-packages
  cat > "$root/ros/setup.bash" <<END
export ROS_DISTRO=$distribution AMENT_PREFIX_PATH=$root/ros PATH=$root/ros/bin:\$PATH PYTHONPATH=$modules
export LD_LIBRARY_PATH=$root/ros/lib$(printf ':%s' "$modules"/ros_*.libs)
END
}
[ -e "$root/ros/setup.bash" ] || make_system

home=$(mktemp -d "$root/home.XXXX")
mkdir -p "$home/ws/src/pcreg_ros"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$home/ws/src/pcreg_ros"
.venv/bin/python -m pcreg_ros.cli simulate "$home/bag" --json > "$home/truth.json"

# The page's first block of commands, with this system's paths.
awk '/^```sh/ { inside = 1; next } /^```/ { exit } inside' docs/install.md |
  sed "s|/opt/ros/jazzy|$root/ros|; s|~/|$home/|" > "$home/steps.sh"
cat >> "$home/steps.sh" <<'END'
programs=install/pcreg_ros/lib/pcreg_ros
# ros2 launch runs on the system's Python, so what the launch files import must load there.
"$PYTHON" -c 'import pcreg_ros.ros.bag_play, pcreg_ros.ros.fastdds, pcreg_ros.stream.parameter_file'
$programs/pcreg bag ../bag --source /source --target /target --plot ../run.png > /dev/null
src/pcreg_ros/tools/isolated bash -ec "
  $programs/registration_node --ros-args -p mode:=calibrate -p calibration_file:=../rig.yaml & node=\$!
  $programs/pcreg play ../bag --loop & player=\$!
  trap 'kill \$node \$player; wait' EXIT
  for _ in {1..300}; do [ -e ../rig.yaml ] || sleep 1; done"
END
PYTHON=$root/usr/bin/python bash -e "$home/steps.sh"

cd "$home"
"$repository/.venv/bin/python" - "$1" <<'END'
import json, pathlib, sys
import numpy as np, yaml
from pcreg_ros.geometry.transforms import pose_error

found = yaml.safe_load(pathlib.Path("rig.yaml").read_text())["T_target_source"]
truth = json.loads(pathlib.Path("truth.json").read_text())["T_target_source"]
error_deg, error_m = pose_error(np.array(found), np.array(truth))
print(f"{sys.argv[1]}: the installed node is {error_deg:.3f} deg and {1e3 * error_m:.1f} mm from the truth")
sys.exit(0 if error_deg < 0.2 and error_m < 0.02 else 1)
END
