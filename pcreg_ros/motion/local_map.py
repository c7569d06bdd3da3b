"""The last few keyframes of a sensor, as one surface."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import apply, pose_error, rigid

KEYFRAMES = 10
KEYFRAME_SPACING = 1.0  # in scales, which are about a twentieth of a cloud's radius
KEYFRAME_TURN_DEG = 20.0


@dataclass(frozen=True)
class Keyframe:
    points: Points  # voxelised, in the sensor's frame
    T_odom_sensor: Transform


class LocalMap:
    """`surface` is relative to `origin_m`, so that float32 holds however far the sensor goes."""

    surface: Surface
    origin_m: Floats

    def __init__(self, first: Keyframe, voxel_m: float) -> None:
        self._keyframes: deque[Keyframe] = deque(maxlen=KEYFRAMES)
        self.add(first, voxel_m)

    def wants(self, T_odom_sensor: Transform, scale_m: float) -> bool:
        turn_deg, shift_m = pose_error(T_odom_sensor, self._keyframes[-1].T_odom_sensor)
        return turn_deg > KEYFRAME_TURN_DEG or shift_m > KEYFRAME_SPACING * scale_m

    def add(self, keyframe: Keyframe, voxel_m: float) -> None:
        self._keyframes.append(keyframe)
        self.origin_m = keyframe.T_odom_sensor[:3, 3]
        parts = [apply(self.centred(part.T_odom_sensor), part.points) for part in self._keyframes]
        self.surface = Surface(np.concatenate(parts), voxel_m)

    def centred(self, T_odom_sensor: Transform) -> Transform:
        return rigid(None, -self.origin_m) @ T_odom_sensor
