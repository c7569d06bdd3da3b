"""Which tf edge carries a result, and when. No frame is ever given a second parent, and no loop is made."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.stream.events import StaticTransformsChanged, TransformDue
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.correction import REPEAT_NS, Correction
from pcreg_ros.stream.tf.latched import LatchedEdges
from pcreg_ros.stream.tf.tree import FrameTree

ODOMETRY_WAIT_NS = NS  # odometry for a stamp may come after the cloud, but not this long after
REMEMBERED = 256  # edges, held or sent: many seconds' worth at any sensor's rate
SAME_POSE = 1e-9  # above the rounding of a trip through a quaternion


class NoEdgeError(Exception):
    """The tree has no safe place for a result at present."""


@dataclass(frozen=True)
class Pending:
    wanted: Edge
    since_ns: int
    covariance: Floats | None  # only against a fixed target


def fit_into_tree(tree: FrameTree, wanted: Edge) -> Edge:
    """An edge that gives `wanted` and can be added to the tree."""
    if tree.common_ancestor(wanted.parent, wanted.child):
        return _to_new_frame(tree, wanted)
    root = tree.lineage(wanted.child)[-1]
    T_root_child = tree.lookup(root, wanted.child, wanted.stamp_ns)
    if T_root_child is None:
        raise NoEdgeError(f"{root} -> {wanted.child} is missing from /tf at {wanted.stamp_ns / NS:.3f} s")
    return replace(wanted, child=root, T_parent_child=wanted.T_parent_child @ invert(T_root_child))


def _to_new_frame(tree: FrameTree, wanted: Edge) -> Edge:
    child = f"{wanted.child}_registered"
    if len(tree.lineage(child)) > 1 or child in tree.lineage(wanted.parent):
        raise NoEdgeError(f"{child} already has another place in the tree; set source_frame to a new name")
    return replace(wanted, child=child)


def _inverted(edge: Edge) -> Edge:
    return replace(edge, parent=edge.child, child=edge.parent, T_parent_child=invert(edge.T_parent_child))


class Broadcaster:
    def __init__(self, settings: StreamSettings, tree: FrameTree) -> None:
        self.settings = settings
        self._tree = tree
        self._first_pair_ns: int | None = None
        self._pending: deque[Pending] = deque(maxlen=REMEMBERED)
        self._sent: deque[Edge] = deque(maxlen=REMEMBERED)
        self._wanted_static: Edge | None = None
        self._latched: Edge | None = None
        self._ever_latched = LatchedEdges(tree)
        self._correction: Correction | None = None
        self._corrected_ns = 0
        self.expired = False  # a correction has, and no pose has come since

    def is_ours(self, edge: Edge) -> bool:
        return any(_same(edge, sent) for sent in reversed(self._sent))

    def start_discovery(self, now_ns: int) -> None:
        if self._first_pair_ns is None:
            self._first_pair_ns = now_ns

    def discovering(self, now_ns: int) -> bool:
        return self._first_pair_ns is None or now_ns - self._first_pair_ns < self.settings.tf_discovery_s * NS

    def oriented(self, result: Edge) -> Edge:
        return _inverted(result) if self.settings.invert_tf else result

    def offer(self, result: Edge, now_ns: int, covariance: Floats | None = None) -> None:
        """Queue target -> source for the next `due`. With a covariance, it may hold beyond its stamp."""
        result = self.oriented(result)
        if result.static:
            self._wanted_static = result
        else:
            self._pending.append(Pending(result, now_ns, None if self.settings.invert_tf else covariance))

    def withdraw(self) -> None:
        self._pending.clear()
        self._wanted_static = self._correction = None
        self.expired = False

    def due(self, now_ns: int, *, flush: bool = False) -> list[TransformDue | StaticTransformsChanged]:
        """What to publish now, checked against the tree as it is now."""
        if not self.settings.publish_tf:
            self._pending.clear()
            self._correction = None
        if self.discovering(now_ns) and not flush:
            return []
        return [*self._static(), *self._dynamic(now_ns, flush)]

    def _fit(self, wanted: Edge) -> Edge:
        """Into the tree as listeners have it, with whatever we once latched."""
        edge = fit_into_tree(self._tree, wanted)
        if not self._ever_latched.would_loop(edge):
            return edge
        cause = f"{edge.parent} -> {edge.child} would make a loop with an edge that this node latched"
        remedy = "restart it and its listeners"
        # Renewing the old edge, rather than adding one beside it, leaves no stale calibration behind.
        edge = fit_into_tree(self._tree, _inverted(wanted))
        if not (wanted.static and edge in self._ever_latched):
            edge = _to_new_frame(self._tree, wanted)
        if self._ever_latched.would_loop(edge):
            raise NoEdgeError(f"{cause}; {remedy}")
        text = f"{cause}, so {edge.parent} -> {edge.child} is used; to change that, {remedy}"
        log.warning(Notice(StreamCode.NEW_EDGE, text, cause))
        return edge

    def _dynamic(self, now_ns: int, flush: bool) -> list[TransformDue]:
        due = []
        queued = list(self._pending)
        self._pending.clear()
        for pending in queued:
            try:
                edge = self._fit(pending.wanted)
            except NoEdgeError as error:
                if flush or now_ns - pending.since_ns > ODOMETRY_WAIT_NS:
                    _warn_unpublished(pending.wanted, error)
                else:
                    self._pending.append(pending)
                continue
            self._correction, self.expired = self._as_correction(edge, pending), False
            if self._correction:
                self._corrected_ns = self._correction.newest_ns(self._tree)
                edge = self._correction.dated(self._corrected_ns, self.settings.transform_tolerance_s)
            last = self._sent[-1] if self._sent else None
            if not last or (last.child, last.stamp_ns) != (edge.child, edge.stamp_ns):
                due.append(TransformDue(self._send(edge)))
        return due or self._repeated()

    def _as_correction(self, edge: Edge, pending: Pending) -> Correction | None:
        sensor = pending.wanted.child
        over_odometry = edge.child in self._tree.lineage(sensor)[1:] and self._tree.known_span_ns(
            edge.child, sensor
        )
        if pending.covariance is None or not over_odometry or not self.settings.transform_tolerance_s:
            return None
        T_root_sensor = invert(edge.T_parent_child) @ pending.wanted.T_parent_child
        return Correction(edge, Edge(edge.child, sensor, T_root_sensor, edge.stamp_ns), pending.covariance)

    def _repeated(self) -> list[TransformDue]:
        """The last correction, for as long as odometry alone can be trusted and the tree has room for it."""
        correction = self._correction
        if correction is None:
            return []
        newest_ns = correction.newest_ns(self._tree)
        if newest_ns < self._corrected_ns + REPEAT_NS:
            return []
        has_parent = len(self._tree.lineage(correction.edge.child)) > 1
        if has_parent or not correction.holds_at(self._tree, newest_ns):
            self._correction, self.expired = None, True
            return []
        self._corrected_ns = newest_ns
        return [TransformDue(self._send(correction.dated(newest_ns, self.settings.transform_tolerance_s)))]

    def _static(self) -> list[StaticTransformsChanged]:
        edge, latched = self._fitted_static(), self._latched
        if latched and (edge is None or edge.child != latched.child):
            name = f"{latched.parent} -> {latched.child}"
            text = f"stopped latching {name}; running listeners keep it until {latched.child} gets a new edge"
            log.warning(Notice(StreamCode.NEW_EDGE, text, text))
        if edge is None:
            self._latched = None
            return [StaticTransformsChanged(())] if latched else []
        if latched and _same(edge, latched):
            return []
        self._latched = edge
        self._ever_latched.add(edge)
        return [StaticTransformsChanged((self._send(edge),))]

    def _fitted_static(self) -> Edge | None:
        if self._wanted_static is None or not self.settings.publish_tf:
            return None
        try:
            return self._fit(self._wanted_static)
        except NoEdgeError as error:
            _warn_unpublished(self._wanted_static, error)
            return None

    def _send(self, edge: Edge) -> Edge:
        last = self._sent[-1] if self._sent else None
        if not last or (last.parent, last.child) != (edge.parent, edge.child):
            instead = f", after {last.parent} -> {last.child}" if last else ""
            change = f"{edge.parent} -> {edge.child}{instead}"
            log.info(Notice(StreamCode.NEW_EDGE, f"publishing {change}", change))
        self._sent.append(edge)
        return edge


def _warn_unpublished(wanted: Edge, error: NoEdgeError) -> None:
    log.warning(Notice(StreamCode.NO_EDGE, f"no transform published: {error}", wanted.child))


def _same(a: Edge, b: Edge) -> bool:
    if (a.stamp_ns, a.parent, a.child) != (b.stamp_ns, b.parent, b.child):
        return False
    return bool(np.abs(a.T_parent_child - b.T_parent_child).max() < SAME_POSE)
