from contextlib import ExitStack

import pytest


@pytest.fixture
def stack(monkeypatch, tmp_path):
    pytest.importorskip("rclpy", reason="ROS 2 is not installed")
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def start(stack):
    """Starts the real node in another process, with these parameters."""
    from robot import Robot

    return lambda *arguments, **parameters: Robot(stack, *arguments, **parameters)
