"""The tf tree, as everyone else publishes it."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import Any

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import difference, invert, perturb
from pcreg_ros.io.messages import NS, Edge, read_edge
from pcreg_ros.stream.notices import Notice, StreamCode, log

HISTORY_NS = 10 * NS  # as tf2 keeps
MAX_HISTORY = 2000  # samples of one edge; it bounds memory when stamps stand still
JUMP_BACK_NS = NS  # an older sample is not late: a bag has looped, or a clock was set
MAX_AGE_NS = NS // 50  # how far past a moving edge's newest sample it may still be used


class FrameTree:
    def __init__(self) -> None:
        self._history: dict[str, list[Edge]] = {}  # by child, oldest first

    def add(self, edge: Edge) -> None:
        if not edge.parent or not edge.child or edge.parent == edge.child:
            return
        history = self._history.get(edge.child, [])
        if history and not _continues(history[-1], edge):
            history = []
        insort(history, edge, key=_stamp)
        first_recent = bisect_left(history, edge.stamp_ns - HISTORY_NS, key=_stamp)
        first_kept = max(first_recent - 1, 0)  # one older sample, to interpolate from
        del history[:first_kept]
        del history[:-MAX_HISTORY]
        self._history[edge.child] = history

    def __contains__(self, frame: str) -> bool:
        parents = (history[-1].parent for history in self._history.values())
        return frame in self._history or frame in parents

    def lineage(self, frame: str, static_only: bool = False) -> list[str]:
        """The frame, its parent, and so on to the root. A loop ends where it would repeat."""
        frames = [frame]
        while history := self._history.get(frames[-1]):
            if history[-1].parent in frames or (static_only and not history[-1].static):
                break
            frames.append(history[-1].parent)
        return frames

    def below(self, frame: str) -> list[str]:
        return [child for child in self._history if frame in self.lineage(child)[1:]]

    def common_ancestor(self, a: str, b: str) -> str | None:
        above_b = self.lineage(b)
        return next((frame for frame in self.lineage(a) if frame in above_b), None)

    def lookup(
        self, to_frame: str, from_frame: str, stamp_ns: int, max_age_ns: float = MAX_AGE_NS
    ) -> Transform | None:
        """T_to_from at a time, or None if the frames are not connected then."""
        ancestor = self.common_ancestor(to_frame, from_frame)
        if ancestor is None:
            return None
        T_ancestor_to = self._pose_in(ancestor, to_frame, stamp_ns, max_age_ns)
        T_ancestor_from = self._pose_in(ancestor, from_frame, stamp_ns, max_age_ns)
        if T_ancestor_to is None or T_ancestor_from is None:
            return None
        return invert(T_ancestor_to) @ T_ancestor_from

    def latest(self, to_frame: str, from_frame: str, stamp_ns: int) -> Transform | None:
        """The nearest in time, however old: good enough for a prior, which is checked anyway."""
        return self.lookup(to_frame, from_frame, stamp_ns, np.inf)

    def newest_ns(self, frame: str) -> int | None:
        """The latest stamp of the moving edges above a frame; failing those, of any moving edge."""
        above = [self._history[child] for child in self.lineage(frame)[:-1]]
        for histories in (above, self._history.values()):
            if stamps_ns := [history[-1].stamp_ns for history in histories if not history[-1].static]:
                return max(stamps_ns)
        return None

    def known_span_ns(self, ancestor: str, frame: str) -> tuple[int, int] | None:
        """From when until when all the moving edges between the two are known. None if none moves."""
        lineage = self.lineage(frame)
        moving = [self._history[child] for child in lineage[: lineage.index(ancestor)]]
        moving = [history for history in moving if not history[-1].static]
        if not moving:
            return None
        return max(history[0].stamp_ns for history in moving), min(history[-1].stamp_ns for history in moving)

    def _pose_in(self, ancestor: str, frame: str, stamp_ns: int, max_age_ns: float) -> Transform | None:
        lineage, T_ancestor_frame = self.lineage(frame), np.eye(4)
        for child in lineage[: lineage.index(ancestor)]:
            T_parent_child = _at(self._history[child], stamp_ns, max_age_ns)
            if T_parent_child is None:
                return None
            T_ancestor_frame = T_parent_child @ T_ancestor_frame
        return T_ancestor_frame


def valid_edges(message: Any, *, static: bool) -> Iterator[Edge]:
    """Those of a tf message. Any other is warned of."""
    for stamped in message.transforms:
        try:
            yield read_edge(stamped, static)
        except ValueError as error:
            text = f"ignored the transform of {stamped.child_frame_id}: {error}"
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, text, stamped.child_frame_id))


def _stamp(edge: Edge) -> int:
    return edge.stamp_ns


def _continues(last: Edge, edge: Edge) -> bool:
    """Whether both are samples of one motion, so that poses between them can be interpolated."""
    moving = not (last.static or edge.static)
    return moving and last.parent == edge.parent and edge.stamp_ns >= last.stamp_ns - JUMP_BACK_NS


def _at(history: list[Edge], stamp_ns: int, max_age_ns: float) -> Transform | None:
    after = bisect_left(history, stamp_ns, key=_stamp)
    if 0 < after < len(history):
        a, b = history[after - 1], history[after]
        share = (stamp_ns - a.stamp_ns) / (b.stamp_ns - a.stamp_ns)
        return perturb(a.T_parent_child, share * difference(b.T_parent_child, a.T_parent_child))
    end = history[0] if after == 0 else history[-1]
    return end.T_parent_child if end.static or abs(stamp_ns - end.stamp_ns) <= max_age_ns else None
