"""The places that a sensor has been, and the loops that it closes when it comes back to one."""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.motion.placement import TrackPose
from pcreg_ros.motion.pose_graph import Constraint
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar

PLACE_POINTS = 20_000
# In scales.
PLACE_SPACING = 4.0
REACH = 5.0  # two scans this far apart still share most of their view
MIN_DETOUR = 15.0  # a place left more lately is in the local map, and tells nothing new
MAX_SEARCH = 40.0  # beyond where the odometry puts the sensor
DEVIATIONS = 2.0
NEAREST = 8  # places: a few of them are those just left
MAX_TRIES = 2  # places for each node


@dataclass(frozen=True)
class Node:
    """A scan whose pose the graph solves for."""

    number: int
    pose: TrackPose
    travelled_m: float  # along its track


@dataclass(frozen=True)
class Place:
    node: Node
    points: Points  # deskewed, in the sensor's frame


@dataclass(frozen=True)
class Loop:
    earlier: Node
    later: Node
    T_earlier_later: UncertainPose

    @property
    def constraint(self) -> Constraint:
        return Constraint(self.earlier.number, self.later.number, self.T_earlier_later)


class LoopCloser:
    """For one track. A place is kept only where there is none yet, so memory follows the area."""

    def __init__(self, registrar: Registrar) -> None:
        self.places: list[Place] = []
        self._registrar = registrar
        self._positions_m = np.zeros((0, 3))
        self._last_loop: Loop | None = None

    def visit(self, node: Node, cloud: Cloud) -> Loop | None:
        nearby = [(place, self._expected(place.node, node)) for place in self._nearest(node)]
        nearby.sort(key=lambda entry: _distance_m(entry[1]))
        loop = self._close(node, cloud, nearby)
        if loop:
            self._last_loop = loop
            nearby = [(place, self._expected(place.node, node)) for place, _ in nearby]
        if all(_distance_m(expected) > PLACE_SPACING * cloud.scale_m for _, expected in nearby):
            self.places.append(
                Place(node, thin(cloud.points, PLACE_POINTS) + cloud.centre_m.astype(np.float32))
            )
            self._positions_m = np.vstack([self._positions_m, node.pose.T_odom_sensor[:3, 3]])
        return loop

    def _close(self, node: Node, cloud: Cloud, nearby: list[tuple[Place, UncertainPose]]) -> Loop | None:
        def is_worth_trying(place: Place, expected: UncertainPose) -> bool:
            search_m = min(DEVIATIONS * expected.deviation_m(), MAX_SEARCH * cloud.scale_m)
            detour_m = node.travelled_m - place.node.travelled_m - 2 * _distance_m(expected)
            return (
                detour_m > MIN_DETOUR * cloud.scale_m
                and _distance_m(expected) < REACH * cloud.scale_m + search_m
            )

        for place, expected in [entry for entry in nearby if is_worth_trying(*entry)][:MAX_TRIES]:
            result = self._registrar.register(
                cloud, Cloud.clean(place.points), guess=expected.T, guess_covariance=expected.covariance
            )
            if result.accepted and expected.agrees_with(result.pose):
                return Loop(place.node, node, result.pose)
        return None

    def _nearest(self, node: Node) -> list[Place]:
        """To where odometry puts the node, and to where the last loop does."""
        positions_m = [node.pose.T_odom_sensor[:3, 3]]
        if loop := self._last_loop:
            T_later_node = node.pose.since(loop.later.pose).T
            positions_m.append(
                (loop.earlier.pose.T_odom_sensor @ loop.T_earlier_later.T @ T_later_node)[:3, 3]
            )
        orders = [
            np.argsort(np.linalg.norm(self._positions_m - position_m, axis=1)) for position_m in positions_m
        ]
        return [self.places[index] for index in np.unique([order[:NEAREST] for order in orders])]

    def _expected(self, earlier: Node, node: Node) -> UncertainPose:
        """T_earlier_node: by odometry alone or through the last loop, whichever is surer."""
        ways = [_allowed(earlier, node)]
        if loop := self._last_loop:
            ways.append(_allowed(earlier, loop.earlier) @ loop.T_earlier_later @ _allowed(loop.later, node))
        return min(ways, key=UncertainPose.deviation_m)


def _allowed(a: Node, b: Node) -> UncertainPose:
    """T_a_b, in whichever order they came."""
    return b.pose.allowed_since(a.pose) if a.number <= b.number else a.pose.allowed_since(b.pose).inverse()


def _distance_m(pose: UncertainPose) -> float:
    return float(np.linalg.norm(pose.T[:3, 3]))
