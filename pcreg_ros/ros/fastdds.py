"""How Fast DDS is given the profile that lets large best-effort clouds through."""

import os

from rclpy.utilities import get_rmw_implementation_identifier

PROFILE_NAME = "fastdds_large_clouds.xml"
OLD_VARIABLE, NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
BEFORE_KILTED = ("humble", "iron", "jazzy")


def in_use() -> bool:
    return "fastrtps" in get_rmw_implementation_identifier()


def profile_variable() -> str:
    """Older distributions do not read the new name, and newer ones warn of the old."""
    return OLD_VARIABLE if os.environ.get("ROS_DISTRO") in BEFORE_KILTED else NEW_VARIABLE


def environment(profile: str) -> dict[str, str]:
    """What a publisher of clouds needs, unless the user has a profile or another middleware."""
    if os.environ.get(OLD_VARIABLE) or os.environ.get(NEW_VARIABLE) or not in_use():
        return {}
    return {profile_variable(): profile}


def silence_advice() -> str:
    """For a best-effort publisher whose clouds do not arrive."""
    if not in_use():
        return "best effort may lose large clouds, so make the driver reliable or enlarge the network buffers"
    return (
        "best effort loses large clouds on stock Fast DDS, so start the driver with "
        f"{profile_variable()} set to this package's config/{PROFILE_NAME}"
    )
