"""The poses of a whole recording: odometry, loops and one pose graph."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.geometry.uncertain import variances
from pcreg_ros.motion import pose_graph
from pcreg_ros.motion.joining import join
from pcreg_ros.motion.loops import LoopCloser, Node
from pcreg_ros.motion.odometry import Odometry
from pcreg_ros.motion.placement import Placement, TrackPose
from pcreg_ros.motion.pose_graph import Constraint
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.registrar import Registrar

NODE_SPACING = 3.0  # in scales
BIAS = variances(0.003, 0.001)  # for each metre: a real sensor drifts evenly, wherever ICP was least sure


@dataclass(frozen=True, slots=True)
class PlacedScan:
    number: int  # in the recording
    stamp_ns: int
    node: int
    T: Transform  # of the sensor: in its node's frame, and once the graph is solved in the map's
    rates: Floats  # the twist and the acceleration
    scale_m: float

    @property
    def velocity(self) -> Velocity:
        return Velocity(*self.rates)


@dataclass(eq=False)
class Track:
    closer: LoopCloser
    nodes: list[Node] = field(default_factory=list)
    scans: list[PlacedScan] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)


@dataclass(frozen=True)
class Survey:
    scans: list[PlacedScan]
    loops: list[tuple[Floats, Floats]]  # the two ends of each
    outvoted_loops: int
    rejected: Counter[Code]
    unjoined: list[list[PlacedScan]]  # tracks that are left out


class Mapper:
    def __init__(self, registrar: Registrar) -> None:
        self._registrar, self._odometry = registrar, Odometry(registrar)
        self._tracks: dict[int, Track] = {}
        self._nodes: list[Node] = []
        self._numbers: dict[Sweep, int] = {}  # of those that odometry has not answered yet
        self._rejected: Counter[Code] = Counter()
        self.loops = 0

    def add(self, number: int, sweep: Sweep, hint: Velocity | None = None) -> None:
        self._numbers[sweep] = number
        for placement in self._odometry.add(sweep, hint):
            self._record(placement)

    def finish(self) -> Survey:
        """Of the longest track and those that join it, in the frame of their first scan."""
        for placement in self._odometry.flush():
            self._record(placement)
        loose = sorted(self._tracks.values(), key=lambda track: -len(track.scans))
        if not loose:
            return Survey([], [], 0, self._rejected, [])
        poses = np.stack([node.pose.T_odom_sensor for node in self._nodes])
        for track in loose[1:]:
            _solve(poses, [track])
        mapped = [loose.pop(0)]
        outvoted = _solve(poses, mapped)
        while joined := self._join_one(mapped, loose, poses):
            loose.remove(joined)
            mapped.append(joined)
            outvoted = _solve(poses, mapped)
        scans = sorted((scan for track in mapped for scan in track.scans), key=lambda scan: scan.number)
        poses = invert(poses[scans[0].node] @ scans[0].T) @ poses
        loops = [link for track in mapped for link in track.constraints if link.doubtful]
        return Survey(
            [replace(scan, T=poses[scan.node] @ scan.T) for scan in scans],
            [(poses[loop.a, :3, 3], poses[loop.b, :3, 3]) for loop in loops if loop not in outvoted],
            len(outvoted),
            self._rejected,
            [track.scans for track in loose],
        )

    def _join_one(self, mapped: list[Track], loose: list[Track], poses: Floats) -> Track | None:
        """A track that joins the map, which is moved into the map's frame."""
        places = [place for track in mapped for place in track.closer.places]
        for track in loose:
            if links := join(self._registrar, places, track.closer.places, poses):
                numbers, first = [node.number for node in track.nodes], links[0]
                poses[numbers] = poses[first.a] @ first.T_a_b.T @ invert(poses[first.b]) @ poses[numbers]
                track.constraints += links
                return track
        return None

    def _record(self, placement: Placement) -> None:
        sweep, pose, velocity = placement.sweep, placement.pose, placement.velocity
        number = self._numbers.pop(sweep)
        if pose is None or velocity is None:
            self._rejected[placement.result.code] += 1
            return
        if pose.track not in self._tracks:
            self._tracks[pose.track] = Track(LoopCloser(self._registrar))
        track, scale_m = self._tracks[pose.track], sweep.cloud.scale_m
        if not track.nodes or _apart_m(track.nodes[-1].pose, pose) > NODE_SPACING * scale_m:
            node = self._add_node(track, pose)
            if loop := track.closer.visit(node, sweep.deskewed(velocity)):
                track.constraints.append(loop.constraint)
                self.loops += 1
        node, rates = track.nodes[-1], np.stack([velocity.twist, velocity.acceleration])
        T_node_sensor = invert(node.pose.T_odom_sensor) @ pose.T_odom_sensor
        track.scans.append(PlacedScan(number, sweep.stamp_ns, node.number, T_node_sensor, rates, scale_m))

    def _add_node(self, track: Track, pose: TrackPose) -> Node:
        node = Node(len(self._nodes), pose, 0.0)
        if track.nodes:
            last = track.nodes[-1]
            node = replace(node, travelled_m=last.travelled_m + _apart_m(last.pose, pose))
            step = pose.since(last.pose).widened(_apart_m(last.pose, pose) * BIAS)
            track.constraints.append(Constraint(last.number, node.number, step, doubtful=False))
        track.nodes.append(node)
        self._nodes.append(node)
        return node


def _apart_m(a: TrackPose, b: TrackPose) -> float:
    return float(np.linalg.norm((a.T_odom_sensor - b.T_odom_sensor)[:3, 3]))


def _solve(poses: Floats, tracks: list[Track]) -> set[Constraint]:
    """Moves the poses of these tracks' nodes, and returns the loops that are outvoted."""
    numbers = [node.number for track in tracks for node in track.nodes]
    index = {number: place for place, number in enumerate(numbers)}
    links = [link for track in tracks for link in track.constraints]
    solution = pose_graph.solve(
        poses[numbers], [replace(link, a=index[link.a], b=index[link.b]) for link in links]
    )
    poses[numbers] = solution.poses
    return {link for link, outvoted in zip(links, solution.outvoted, strict=True) if outvoted}
