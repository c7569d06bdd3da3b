import os

import pytest
from hypothesis import settings

# Also for runs that do not go through tools/isolated, such as colcon test.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(30 + os.getpid() % 60)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def street():
    from support import rig_pair

    return rig_pair("lidar", 0)


@pytest.fixture(scope="session")
def room():
    from support import rig_pair

    return rig_pair("depth", 1)
