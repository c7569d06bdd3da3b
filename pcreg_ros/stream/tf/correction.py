"""map -> odom is no measurement of one instant, but a correction that holds until the next."""

from dataclasses import dataclass, replace

from pcreg_ros.geometry.arrays import Floats
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.stream.tf.tree import FrameTree
from pcreg_ros.stream.tf.wheel_odometry import step_on_tf

REPEAT_NS = NS // 10
MAX_DEVIATION_M = 1.0  # about half an aisle
LEVER_M = 3.0  # how far ahead a wrong heading counts


@dataclass(frozen=True)
class Correction:
    edge: Edge  # map -> odom, at the scan's stamp
    then: Edge  # odom -> sensor, at that stamp
    covariance: Floats  # of the sensor's pose then

    def newest_ns(self, tree: FrameTree) -> int:
        """The stamp of the latest odometry, which is when navigation looks the robot up."""
        is_tied = self.edge.child in tree.lineage(self.then.child)
        span_ns = tree.known_span_ns(self.edge.child, self.then.child) if is_tied else None
        return max(self.edge.stamp_ns, span_ns[1] if span_ns else 0)

    def dated(self, time_ns: int, tolerance_s: float) -> Edge:
        return replace(self.edge, stamp_ns=time_ns + round(tolerance_s * NS))

    def holds_at(self, tree: FrameTree, time_ns: int) -> bool:
        T_now = tree.latest(self.edge.child, self.then.child, time_ns)
        if T_now is None:
            return False
        step = step_on_tf(self.then, replace(self.then, T_parent_child=T_now, stamp_ns=time_ns))
        pose = UncertainPose(self.edge.T_parent_child @ self.then.T_parent_child, self.covariance) @ step
        return pose.deviation_m(LEVER_M) <= MAX_DEVIATION_M
