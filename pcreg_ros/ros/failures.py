"""What the node and the command say of an exception. It imports nothing that might be missing."""

import sys

PIP_NAMES = {
    "yaml": "pyyaml",
    "lzf": "python-neo-lzf",
    "sklearn": "scikit-learn",
    "backports": "backports.zstd",
}


def describe_error(error: Exception) -> str:
    """In one line. Bad input explains itself, and anything else is named by its type."""
    if isinstance(error, ModuleNotFoundError):
        return _missing_module(error)
    text = " ".join(str(error).split())
    if isinstance(error, MemoryError):
        return f"out of memory: {text}" if text else "out of memory"
    return text if isinstance(error, ValueError | OSError) else f"unexpected {type(error).__name__}: {text}"


def _missing_module(error: ModuleNotFoundError) -> str:
    name = (error.name or "").partition(".")[0]
    if name in ("rclpy", "rcl_interfaces") or name.endswith(("_msgs", "_srvs")):
        remedy = "source ROS 2 first"
    else:
        install = f"{sys.executable} -m pip install {PIP_NAMES.get(name, name)}"
        remedy = f"run `{install}`, or `python -m colcon build` with a Python that has it"
    return f"{sys.executable} cannot import {name}: {remedy}"
