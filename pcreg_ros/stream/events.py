"""What a step of a session gives, for the node to publish and `pcreg bag` to print."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.io.messages import Edge
from pcreg_ros.io.point_cloud import PointCloud
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.scans import ScanPair


@dataclass(frozen=True)
class TransformDue:
    """An edge for /tf."""

    edge: Edge


@dataclass(frozen=True)
class StaticTransformsChanged:
    """These replace all that the session has on /tf_static. There may be none."""

    edges: tuple[Edge, ...]


@dataclass(frozen=True)
class PairsDropped:
    """A live session passed over these for a newer pair."""

    count: int


@dataclass(frozen=True)
class PairRegistered:
    """The result may be accepted or rejected."""

    pair: ScanPair
    result: Registration
    source: Cloud
    target: Cloud
    source_unit_m: float
    source_velocity: Velocity | None = None  # if it moved
    base_pose: UncertainPose | None = None  # in a fixed target, if tf ties the base to the source

    def registered_cloud(self) -> PointCloud:
        """The whole source, deskewed and in the target's frame."""
        scan, T = self.pair.source, self.result.T_target_source
        if self.source_velocity is None or scan.times is None:
            return scan.cloud.moved(T, self.source_unit_m)
        with np.errstate(all="ignore"):
            points_m = self.source_velocity.deskew(scan.cloud.xyz * self.source_unit_m, scan.times.offsets_s)
        return scan.cloud.moved(T, instead=points_m)


@dataclass(frozen=True)
class MapLoaded:
    """The fixed target is new."""

    frame: str
    cloud: Cloud


@dataclass(frozen=True)
class Saved:
    path: Path


@dataclass(frozen=True)
class SaveFailed:
    """An event and not an exception, so that the step's other events are not lost."""

    error: OSError


Event = (
    TransformDue | StaticTransformsChanged | PairsDropped | PairRegistered | MapLoaded | Saved | SaveFailed
)
