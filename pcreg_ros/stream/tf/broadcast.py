"""Which tf edge carries a result, and when. No frame is ever given a second parent."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.transforms import invert
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.settings import StreamSettings
from pcreg_ros.stream.tf.tree import FrameTree

ODOMETRY_WAIT_NS = NS
REMEMBERED = 256


class NoEdgeError(Exception):
    """The tree has no safe place for a result at present."""


@dataclass(frozen=True)
class Broadcast:
    dynamic: list[Edge]
    static: list[Edge] | None  # replaces what is latched; None leaves that as it is


def fit_into_tree(tree: FrameTree, wanted: Edge) -> Edge:
    """An edge that gives `wanted` and can be added to the tree."""
    if tree.common_ancestor(wanted.parent, wanted.child):
        child = f"{wanted.child}_registered"
        if len(tree.lineage(child)) > 1 or child in tree.lineage(wanted.parent):
            raise NoEdgeError(
                f"{child} already has another place in the tree; set source_frame to a new name"
            )
        return replace(wanted, child=child)
    root = tree.lineage(wanted.child)[-1]
    T_root_child = tree.lookup(root, wanted.child, wanted.stamp_ns)
    if T_root_child is None:
        raise NoEdgeError(f"{root} -> {wanted.child} is missing from /tf at {wanted.stamp_ns / NS:.3f} s")
    return replace(wanted, child=root, T_parent_child=wanted.T_parent_child @ invert(T_root_child))


class Broadcaster:
    def __init__(self, settings: StreamSettings, tree: FrameTree) -> None:
        self.settings = settings
        self._tree = tree
        self._first_pair_ns: int | None = None
        self._pending: deque[tuple[Edge, int]] = deque(maxlen=REMEMBERED)  # with its time of arrival
        self._sent: deque[Edge] = deque(maxlen=REMEMBERED)
        self._wanted_static: Edge | None = None
        self._latched: Edge | None = None

    def is_ours(self, edge: Edge) -> bool:
        return any(_same(edge, sent) for sent in reversed(self._sent))

    def start_discovery(self, now_ns: int) -> None:
        if self._first_pair_ns is None:
            self._first_pair_ns = now_ns

    def discovering(self, now_ns: int) -> bool:
        return self._first_pair_ns is None or now_ns - self._first_pair_ns < self.settings.tf_discovery_s * NS

    def oriented(self, result: Edge) -> Edge:
        if not self.settings.invert_tf:
            return result
        return replace(
            result, parent=result.child, child=result.parent, T_parent_child=invert(result.T_parent_child)
        )

    def offer(self, result: Edge, now_ns: int) -> None:
        """Queue target -> source for the next `due`."""
        result = self.oriented(result)
        if result.static:
            self._wanted_static = result
        else:
            self._pending.append((result, now_ns))

    def withdraw(self) -> None:
        self._pending.clear()
        self._wanted_static = None

    def due(self, now_ns: int, flush: bool = False) -> Broadcast:
        """What to publish now, checked against the tree as it is now."""
        if not self.settings.publish_tf:
            self._pending.clear()
        if self.discovering(now_ns) and not flush:
            return Broadcast([], None)
        return Broadcast(self._dynamic(now_ns, flush), self._static())

    def _dynamic(self, now_ns: int, flush: bool) -> list[Edge]:
        edges = []
        for _ in range(len(self._pending)):
            wanted, since_ns = self._pending.popleft()
            try:
                edge = fit_into_tree(self._tree, wanted)
            except NoEdgeError as error:
                if flush or now_ns - since_ns > ODOMETRY_WAIT_NS:
                    _warn_unpublished(wanted, error)
                else:
                    self._pending.append((wanted, since_ns))
                continue
            last = self._sent[-1] if self._sent else None
            if not last or (last.child, last.stamp_ns) != (edge.child, edge.stamp_ns):
                edges.append(self._send(edge))
        return edges

    def _static(self) -> list[Edge] | None:
        edge, latched = None, self._latched
        if self._wanted_static and self.settings.publish_tf:
            wanted = self._wanted_static
            try:
                edge = fit_into_tree(self._tree, wanted)
            except NoEdgeError as error:
                _warn_unpublished(wanted, error)
        if edge is latched or (edge and latched and _same(edge, latched)):
            return None
        self._latched = edge
        return [self._send(edge)] if edge else []

    def _send(self, edge: Edge) -> Edge:
        last = self._sent[-1] if self._sent else None
        if not last or (last.parent, last.child) != (edge.parent, edge.child):
            instead = f", and withdrew {last.parent} -> {last.child}" if last else ""
            change = f"{edge.parent} -> {edge.child}{instead}"
            log.info(Notice(StreamCode.NEW_EDGE, f"publishing {change}", change))
        self._sent.append(edge)
        return edge


def _warn_unpublished(wanted: Edge, error: NoEdgeError) -> None:
    log.warning(Notice(StreamCode.NO_EDGE, f"no transform published: {error}", wanted.child))


def _same(a: Edge, b: Edge) -> bool:
    if (a.stamp_ns, a.parent, a.child) != (b.stamp_ns, b.parent, b.child):
        return False
    return bool(np.abs(a.T_parent_child - b.T_parent_child).max() < 1e-9)
