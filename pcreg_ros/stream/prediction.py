"""Where the source is expected to be: from the user, the last pose and the motion since, and the tf tree."""

from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import difference, invert, pose_error
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.io.messages import NS, Edge
from pcreg_ros.motion.kinematics import Kinematics
from pcreg_ros.motion.placement import TrackPose
from pcreg_ros.motion.sweep import USUAL_PERIOD_NS
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.maps.locating import taken_at_its_word
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.scans import ScanPair
from pcreg_ros.stream.tf.tree import FrameTree
from pcreg_ros.stream.tf.wheel_odometry import odometry_frame, step_on_tf

# More than a mounting taken from a drawing is usually off by.
FAR_FROM_TREE_DEG = 3.0
FAR_FROM_TREE_M = 0.2
RVIZ_VARIANCES = (0.25, 0.25, 0, 0, 0, 0.0685)
UNSTATED_VARIANCES = (0, 0, 1e3**2, 0.1**2, 0.1**2, 0)  # any floor of any map, and a ramp
MAX_SURPRISES = 2
SLACK = variances(0.03, 0.01)  # of odometry that is only late or rough
DOUBT = 2.0  # on the covariance, for each rejection
MAX_DOUBT = 64.0
MAX_EXTRAPOLATION_S = 1.0  # after this, the last pose is as good a guess as its velocity gives


@dataclass(frozen=True)
class Moment:
    """Where odometry had the source at one stamp."""

    stamp_ns: int
    on_tf: Edge | None  # root -> source, if that moves
    own: TrackPose | None

    def since(self, earlier: "Moment") -> UncertainPose | None:
        """T_earlier_now of the source, if odometry knows it."""
        if self.on_tf and earlier.on_tf and self.on_tf.parent == earlier.on_tf.parent:
            return step_on_tf(earlier.on_tf, self.on_tf)
        if self.own and earlier.own and self.own.track == earlier.own.track:
            return self.own.allowed_since(earlier.own)
        return None


@dataclass(frozen=True)
class Belief:
    """T_target_source at one moment."""

    target_frame: str
    moment: Moment
    state: Kinematics
    rejections: int = 0  # since then
    is_given: bool = False  # by the user, and so not put in doubt by the scans that wait for a search

    def seconds_to(self, moment: Moment) -> float:
        elapsed_ns = moment.stamp_ns - self.moment.stamp_ns
        return (elapsed_ns if elapsed_ns > 0 else USUAL_PERIOD_NS) / NS

    def carried_to(self, moment: Moment) -> UncertainPose:
        if moment is self.moment:
            return self.state.pose
        if step := moment.since(self.moment):
            pose = self.state.pose @ step
        else:
            seconds = self.seconds_to(moment)
            near = self.state.predicted(min(seconds, MAX_EXTRAPOLATION_S)).T
            far = self.state.predicted(seconds).pose
            unfollowed = difference(far.T, near)
            pose = UncertainPose(near, far.covariance + np.outer(unfollowed, unfollowed))
        return UncertainPose(pose.T, pose.covariance * min(DOUBT**self.rejections, MAX_DOUBT))


@dataclass(frozen=True)
class InitialPose:
    base_pose: Edge
    covariance: Floats  # as its message has it: 0 for what is not stated

    def taken_as(self, scale_m: float) -> Floats:
        """RViz states the same covariance for every click, and no height or tilt."""
        stated = self.covariance.diagonal()
        if np.allclose(stated, RVIZ_VARIANCES, atol=1e-3) or not stated.any():
            covariance = taken_at_its_word(scale_m)
        else:
            covariance = self.covariance + variances(0.01, 0.003)
        whole: Floats = covariance + np.diag(np.where(stated > 0, 0, UNSTATED_VARIANCES))
        return whole


class Predictor:
    def __init__(self, tree: FrameTree) -> None:
        self._tree = tree
        self._belief: Belief | None = None
        self._initial: InitialPose | None = None
        self._surprises = 0  # poses in a row that the odometry on /tf did not allow

    def set_initial_pose(self, pose: InitialPose) -> None:
        self._initial = pose

    def forget(self) -> None:
        self._belief = self._initial = None
        self._surprises = 0

    @property
    def trusts_tf(self) -> bool:
        """One surprise may be a kidnap. After more, the odometry has frozen or its wheels spin."""
        return self._surprises < MAX_SURPRISES

    def moment(self, pair: ScanPair) -> Moment:
        """Odometry on /tf counts only as far up as the two sensors move apart."""
        source, stamp_ns = pair.source.frame, pair.stamp_ns
        shared = None if pair.fixed_target else self._tree.common_ancestor(pair.target.frame, source)
        root = (
            pair.target.frame
            if shared
            else odometry_frame(self._tree, source) or self._tree.lineage(source)[-1]
        )
        moves = self._tree.known_span_ns(shared or root, source) is not None
        T_root_source = self._tree.latest(root, source, stamp_ns) if moves and self.trusts_tf else None
        on_tf = None if T_root_source is None else Edge(root, source, T_root_source, stamp_ns)
        return Moment(stamp_ns, on_tf, own=None)

    def remember(self, pair: ScanPair, moment: Moment, pose: UncertainPose) -> None:
        state, last = Kinematics.start(pose, Velocity()), self._belief
        if last and last.target_frame == pair.target.frame and not last.is_given:
            if pair.fixed_target and moment.on_tf:
                self._check_tf(last.carried_to(moment), pose)
            seconds = last.seconds_to(moment)
            followed = last.state.predicted(seconds)
            if followed.pose.agrees_with(pose):  # after a jump, the velocity is unknown again
                state = replace(followed.with_pose(pose).adapted(last.state, seconds), T=pose.T)
        self._belief = Belief(pair.target.frame, moment, state)
        if (T_tree := self.from_tree(pair)) is not None:
            off_deg, off_m = pose_error(pose.T, T_tree)
            if off_deg > FAR_FROM_TREE_DEG or off_m > FAR_FROM_TREE_M:
                edge = f"{pair.target.frame} -> {pair.source.frame}"
                text = f"the result is far from the tf tree's {edge}: by {off_deg:.1f} deg and {off_m:.2f} m"
                log.warning(Notice(StreamCode.FAR_FROM_TREE, text, edge))

    def count_rejection(self) -> None:
        if self._belief and not self._belief.is_given:
            self._belief = replace(self._belief, rejections=min(self._belief.rejections + 1, 1000))

    def adopt_initial_pose(self, pair: ScanPair, moment: Moment, scale_m: float) -> bool:
        """Whether one was waiting, and tf ties it to the source."""
        given = self._given_pose(pair, scale_m)
        if given:
            self._belief = Belief(
                pair.target.frame, moment, Kinematics.start(given, Velocity()), is_given=True
            )
        return given is not None

    def prior(self, pair: ScanPair, moment: Moment) -> UncertainPose | None:
        """Of T_target_source."""
        if self._belief and self._belief.target_frame == pair.target.frame:
            return self._belief.carried_to(moment)
        return None

    def from_tree(self, pair: ScanPair) -> Transform | None:
        target, source = pair.target.frame, pair.source.frame
        return None if target == source else self._tree.latest(target, source, pair.stamp_ns)

    def _check_tf(self, expected: UncertainPose, pose: UncertainPose) -> None:
        self._surprises = 0 if expected.widened(SLACK).agrees_with(pose) else self._surprises + 1
        if not self.trusts_tf:
            text = "the odometry on /tf contradicts the scans, so their own motion is used until a reset"
            log.warning(Notice(StreamCode.ODOMETRY_IGNORED, text))

    def _given_pose(self, pair: ScanPair, scale_m: float) -> UncertainPose | None:
        if not (initial := self._initial):
            return None
        pose = initial.base_pose
        target, source, base = pair.target.frame, pair.source.frame, pose.child
        stamp_ns = pose.stamp_ns or pair.stamp_ns
        if source not in self._tree and base not in self._tree:
            text = f"tf knows neither {base} nor {source}, so initialpose is taken as the sensor's own pose"
            log.warning(Notice(StreamCode.INITIAL_POSE_OF_SENSOR, text, base))
            base = source
        T_target_given = self._tree.latest(target, pose.parent or target, stamp_ns)
        if T_target_given is None:
            _warn_of_missing(f"{target} -> {pose.parent}")
            return None
        root = self._tree.lineage(base)[-1]
        T_root_base = self._tree.latest(root, base, stamp_ns)
        T_root_source = self._tree.latest(root, source, pair.stamp_ns)
        if T_root_base is None or T_root_source is None:
            _warn_of_missing(f"{base} -> {source} (see base_frame)")
            return None
        self._initial = None
        given = UncertainPose.exact(T_target_given) @ UncertainPose(
            pose.T_parent_child, initial.taken_as(scale_m)
        )
        return given @ UncertainPose.exact(invert(T_root_base) @ T_root_source)


def _warn_of_missing(edge: str) -> None:
    log.warning(Notice(StreamCode.INITIAL_POSE_WAITING, f"initialpose is waiting for {edge} on /tf", edge))
