#!/usr/bin/env bash
# Make .venv, with ROS from the sourced distribution or else from wheels. Once done, needs no network.
set -euo pipefail
cd "$(dirname "$0")/.."

# A distribution's rclpy is built for the system's Python.
python=${PYTHON:-${ROS_DISTRO:+/usr/bin/python3}}
python=${python:-$(command -v "python$(cat .python-version)" || echo python3)}

wanted=$(echo "${ROS_DISTRO:-wheels} $PWD $python" | cat - setup.py tools/setup.sh tools/*.txt | sha256sum)
[ "$(cat .venv/setup-done 2>/dev/null)" = "$wanted" ] && exit 0

packages=(iproute2 libusb-1.0-0 libgl1 libegl1 libgomp1 g++)
case $(command -v "$python" || echo /usr/bin/) in /usr/bin/*) packages+=(python3-venv python3-dev) ;; esac
missing=()
for package in "${packages[@]}"; do
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
  [ "$(id -u)" = 0 ] && as_root=() || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
fi

"$python" -m venv --clear ${ROS_DISTRO:+--system-site-packages} .venv
touch .venv/COLCON_IGNORE
install() { .venv/bin/python -m pip install --quiet "$@"; }
install -r tools/requirements.txt ${ROS_DISTRO:+-r tools/beside_ros.txt} -e .
if [ -z "${ROS_DISTRO:-}" ]; then
  install 'ros-rclpy[fastrtps]==9.1.2' ros-common-interfaces==5.5.1
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cp -r tools/tf2_msgs "$scratch"
  install "$scratch/tf2_msgs"
fi
echo "Compiling the engine's kernels"
.venv/bin/python -c 'import pcreg_ros; pcreg_ros.Registrar().warm_up()'
echo "$wanted" > .venv/setup-done
