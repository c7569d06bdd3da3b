"""Where one moving sensor has just been: its pose at any instant, and what it saw on the way."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply, invert, pose_error, twist_of
from pcreg_ros.motion.local_map import Keyframe
from pcreg_ros.motion.odometry import Odometry
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.velocity import Velocity
from pcreg_ros.registration.registrar import Registrar

STEP_S = 0.04  # either way, for a velocity and its change
MAX_GAP_S = 0.35  # between two poses, with none to tell what happened meanwhile
MIN_POSES = 4  # for a cubic
KEYFRAMES = 60
KEYFRAME_SPACING, KEYFRAME_TURN_DEG = 0.5, 5.0  # in scales, and degrees
GIVE_UP_AFTER = 2  # sweeps that odometry rejects, since each costs a whole search


@dataclass(frozen=True)
class Trail:
    """Poses are in the frame of an unbroken track, and times are by the sensor's own clock."""

    times_s: Floats
    known_poses: Floats
    keyframes: Sequence[Keyframe] = ()

    def covers(self, time_s: float) -> bool:
        after = int(np.searchsorted(self.times_s, time_s))
        return 0 < after < len(self.times_s) and self.times_s[after] - self.times_s[after - 1] < MAX_GAP_S

    def poses(self, times_s: Floats) -> Floats:
        shifts, turns = self._splines
        poses = np.tile(np.eye(4), (len(times_s), 1, 1))
        poses[:, :3, 3] = shifts(times_s - self.times_s[0])
        poses[:, :3, :3] = turns(times_s - self.times_s[0]).as_matrix()
        return poses

    def pose(self, time_s: float) -> Transform:
        T_odom_sensor: Transform = self.poses(np.array([time_s]))[0]
        return T_odom_sensor

    def velocity(self, time_s: float, T_sensor_other: Transform) -> Velocity:
        """Of another frame that is fixed to the sensor."""
        before, now, after = self.poses(time_s + STEP_S * np.array([-1, 0, 1])) @ T_sensor_other
        back, ahead = twist_of(invert(now) @ before), twist_of(invert(now) @ after)
        return Velocity((ahead - back) / (2 * STEP_S), (ahead + back) / STEP_S**2)

    def deskewed(self, sweep: Sweep, T_sensor_other: Transform, clock_offset_s: float = 0.0) -> Points:
        """The sweep of that other frame, at its middle."""
        velocity = self.velocity(sweep.time_s + clock_offset_s, T_sensor_other)
        return sweep.deskewed(velocity, sweep.middle_s).sensor_points

    def at_middle(self, sweep: Sweep, T_sensor_other: Transform, clock_offset_s: float) -> Points:
        """The same, in that frame as it was at the middle of the trail."""
        times_s = np.array([np.median(self.times_s), sweep.time_s + clock_offset_s])
        middle, then = self.poses(times_s) @ T_sensor_other
        return apply(invert(middle) @ then, self.deskewed(sweep, T_sensor_other, clock_offset_s))

    def seen(self, T_odom_frame: Transform) -> tuple[Points, Points]:
        """The keyframes' points in some frame, and for each the place from which it was seen."""
        poses = [invert(T_odom_frame) @ keyframe.T_odom_sensor for keyframe in self.keyframes]
        parts = [apply(T, keyframe.points) for T, keyframe in zip(poses, self.keyframes, strict=True)]
        origins_m = np.array([T[:3, 3] for T in poses], np.float32)
        return np.concatenate(parts), origins_m.repeat([len(part) for part in parts], 0)

    @cached_property
    def _splines(self) -> tuple[CubicSpline, RotationSpline]:
        times_s, poses = self.times_s - self.times_s[0], self.known_poses
        return CubicSpline(times_s, poses[:, :3, 3]), RotationSpline(
            times_s, Rotation.from_matrix(poses[:, :3, :3])
        )


class TrailKeeper:
    def __init__(self, registrar: Registrar) -> None:
        self._odometry = Odometry(registrar)
        self._track = -1
        self._poses: dict[float, Transform] = {}  # by time
        self._keyframes: deque[Keyframe] = deque(maxlen=KEYFRAMES)

    def follow(self, sweeps: Sequence[Sweep]) -> Trail | None:
        """The trail over these further sweeps, if odometry can place them."""
        self._poses = dict(list(self._poses.items())[-MIN_POSES:])
        placed = self._place(sweeps)
        if len(placed) < MIN_POSES:
            return None
        trail = Trail(np.array(list(self._poses)), np.stack(list(self._poses.values())))
        for sweep in placed:
            if self._is_new_view(self._poses[sweep.time_s], sweep.cloud.scale_m) or sweep is placed[-2]:
                self._keyframes.append(Keyframe(trail.deskewed(sweep, np.eye(4)), self._poses[sweep.time_s]))
        return Trail(trail.times_s, trail.known_poses, tuple(self._keyframes))

    def _place(self, sweeps: Sequence[Sweep]) -> list[Sweep]:
        placed, rejections = list[Sweep](), 0
        for sweep in sweeps:
            for placement in self._odometry.add(sweep):
                pose, velocity, time_s = placement.pose, placement.velocity, placement.sweep.time_s
                if pose is None or velocity is None:
                    rejections += 1
                    continue
                if pose.track != self._track or time_s <= max(self._poses, default=-np.inf):
                    self._track, self._poses, placed = pose.track, {}, []
                    self._keyframes.clear()
                self._poses[time_s] = pose.T_odom_sensor @ velocity.travel(placement.sweep.middle_s)
                placed.append(placement.sweep)
            if rejections >= GIVE_UP_AFTER:
                self._odometry.flush()
                break
        return placed

    def _is_new_view(self, T_odom_sensor: Transform, scale_m: float) -> bool:
        if not self._keyframes:
            return True
        turn_deg, shift_m = pose_error(T_odom_sensor, self._keyframes[-1].T_odom_sensor)
        return turn_deg > KEYFRAME_TURN_DEG or shift_m > KEYFRAME_SPACING * scale_m
