"""Where the source is expected to be: from the user, the last pose, and the tf tree."""

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert, pose_error
from pcreg_ros.io.messages import Edge
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.scans import ScanPair
from pcreg_ros.stream.tf.tree import FrameTree

# More than a mounting taken from a drawing is usually off by.
FAR_FROM_TREE_DEG = 3.0
FAR_FROM_TREE_M = 0.2


class Predictor:
    def __init__(self, tree: FrameTree) -> None:
        self._tree = tree
        self._anchor: Edge | None = None  # target -> the source's root, so that odometry carries it
        self._initial: Edge | None = None

    def set_initial_pose(self, base_pose: Edge) -> None:
        self._initial = base_pose

    def forget(self) -> None:
        self._anchor = self._initial = None

    def remember(self, pair: ScanPair, T_target_source: Transform) -> None:
        self._anchor_at(pair.target.frame, pair.source.frame, T_target_source, pair.stamp_ns)
        if (T_tree := self._from_tree(pair)) is not None:
            off_deg, off_m = pose_error(T_target_source, T_tree)
            if off_deg > FAR_FROM_TREE_DEG or off_m > FAR_FROM_TREE_M:
                edge = f"{pair.target.frame} -> {pair.source.frame}"
                text = f"the result is far from the tf tree's {edge}: by {off_deg:.1f} deg and {off_m:.2f} m"
                log.warning(Notice(StreamCode.FAR_FROM_TREE, text, edge))

    def priors(self, pair: ScanPair) -> list[Transform]:
        """Likely values of T_target_source, the most trusted first."""
        self._adopt_initial_pose(pair)
        carried = None
        if self._anchor and self._anchor.parent == pair.target.frame:
            T_root_source = self._tree.latest(self._anchor.child, pair.source.frame, pair.stamp_ns)
            carried = None if T_root_source is None else self._anchor.T_parent_child @ T_root_source
        return [T for T in (carried, self._from_tree(pair)) if T is not None]

    def _from_tree(self, pair: ScanPair) -> Transform | None:
        target, source = pair.target.frame, pair.source.frame
        return None if target == source else self._tree.latest(target, source, pair.stamp_ns)

    def _anchor_at(self, target: str, frame: str, T_target_frame: Transform, stamp_ns: int) -> None:
        root = self._tree.common_ancestor(target, frame) or self._tree.lineage(frame)[-1]
        T_root_frame = self._tree.latest(root, frame, stamp_ns)
        if T_root_frame is not None:
            self._anchor = Edge(target, root, T_target_frame @ invert(T_root_frame), stamp_ns)

    def _adopt_initial_pose(self, pair: ScanPair) -> None:
        if not (pose := self._initial):
            return
        target, source, base = pair.target.frame, pair.source.frame, pose.child
        stamp_ns = pose.stamp_ns or pair.stamp_ns
        if source not in self._tree and base not in self._tree:
            text = f"tf knows neither {base} nor {source}, so initialpose is taken as the sensor's own pose"
            log.warning(Notice(StreamCode.INITIAL_POSE_OF_SENSOR, text, base))
            base = source
        T_target_given = self._tree.latest(target, pose.parent or target, stamp_ns)
        if T_target_given is None:
            _warn_of_missing(f"{target} -> {pose.parent}")
            return
        if not self._tree.common_ancestor(base, source):
            _warn_of_missing(f"{base} -> {source} (see base_frame)")
            return
        self._anchor_at(target, base, T_target_given @ pose.T_parent_child, stamp_ns)
        self._initial = None


def _warn_of_missing(edge: str) -> None:
    log.warning(Notice(StreamCode.INITIAL_POSE_WAITING, f"initialpose is waiting for {edge} on /tf", edge))
