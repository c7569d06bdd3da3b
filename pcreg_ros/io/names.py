"""The order of numbered files, and names made from topics."""

import re


def number_order(name: str) -> str:
    """A key by which 10 follows 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def plain_name(topic: str) -> str:
    return re.sub(r"\W+", "_", topic).strip("_")


def sensor_name(topic: str) -> str:
    """Of a rig's sensor: its calibration file's stem, and its section of a parameter file."""
    return f"pcreg_{plain_name(topic)}"
