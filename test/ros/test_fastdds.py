import subprocess
import sys

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")

from pcreg_ros.ros import fastdds
from tools.harness import LARGE_CLOUDS, Process

pytestmark = pytest.mark.skipif(not fastdds.in_use(), reason="the middleware is not Fast DDS")

THREE_PARTICIPANTS = """
import glob, os, rclpy
nodes = []
for _ in range(3):
    context = rclpy.Context()
    rclpy.init(context=context)
    nodes.append(rclpy.create_node(f"n{len(nodes)}", context=context))
print("large segments:", sum(os.path.getsize(file) > 12e6 for file in glob.glob("/dev/shm/*")))
"""


@pytest.mark.parametrize(
    ("distribution", "variable"),
    [("humble", "FASTRTPS"), ("jazzy", "FASTRTPS"), ("kilted", "FASTDDS"), ("lyrical", "FASTDDS")],
)
def test_only_the_variable_that_the_distribution_reads_is_set_or_advised(monkeypatch, distribution, variable):
    monkeypatch.setenv("ROS_DISTRO", distribution)
    for name in (fastdds.OLD_VARIABLE, fastdds.NEW_VARIABLE):
        monkeypatch.delenv(name, raising=False)
    assert fastdds.environment("ours.xml") == {f"{variable}_DEFAULT_PROFILES_FILE": "ours.xml"}
    assert f"with {variable}_DEFAULT_PROFILES_FILE set" in fastdds.silence_advice()
    monkeypatch.setenv(fastdds.OLD_VARIABLE, "theirs.xml")
    assert fastdds.environment("ours.xml") == {}


def test_another_middleware_gets_no_fast_dds_profile_or_advice(monkeypatch):
    monkeypatch.setattr(fastdds, "in_use", lambda: False)
    assert fastdds.environment("ours.xml") == {}
    assert "fast" not in fastdds.silence_advice().lower()


def test_three_publishers_with_our_profile_fit_dockers_shared_memory(stack):
    in_docker = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=64m shm /dev/shm && exec "$@"', "sh"]
    if subprocess.run([*in_docker, "true"], check=False).returncode:
        pytest.skip("this system allows no private mounts")
    command = [*in_docker, sys.executable, "-c", THREE_PARTICIPANTS]
    process = stack.enter_context(Process(command, LARGE_CLOUDS))
    process.wait_for("large segments")
    assert process.output == "large segments: 3\n"
