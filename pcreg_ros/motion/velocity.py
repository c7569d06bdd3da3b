"""How a sensor moves around one instant, and its points with that motion taken out."""

from dataclasses import dataclass, field, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Points, Transform, kernel
from pcreg_ros.geometry.transforms import screw
from pcreg_ros.geometry.uncertain import GATE, variances

# One deviation of a velocity that nothing has measured: a car in town, or a sensor in the hand.
UNKNOWN = variances(8.0, 1.5)
UNSEEN_ACCELERATION = variances(1.5, 1.0)
STILL = variances(0.005, 0.001)  # a second, of what a sensor that stands still may seem to do
NOISY_STILL = np.repeat([0.15, 0.03], 3)  # the most that a velocity's own uncertainty may excuse


@dataclass(frozen=True)
class Velocity:
    """Along and about the sensor's own axes, in metres and radians a second."""

    twist: Floats = field(default_factory=lambda: np.zeros(6))
    acceleration: Floats = field(default_factory=lambda: np.zeros(6))
    covariance: Floats = field(default_factory=lambda: UNKNOWN)  # of the twist

    @property
    def is_still(self) -> bool:
        """If so, to take out the motion would only add the noise of its estimate."""
        within_noise = self.twist @ np.linalg.solve(self.covariance + STILL, self.twist) < GATE
        return bool(within_noise and np.all(np.abs(self.twist) < NOISY_STILL))

    def later(self, seconds: float) -> "Velocity":
        return replace(self, twist=self.twist + seconds * self.acceleration)

    def aged(self, seconds: float) -> "Velocity":
        """With nothing measured in between."""
        if not seconds:
            return self
        return Velocity(self.twist, covariance=self.covariance + seconds**2 * UNSEEN_ACCELERATION)

    def travel(self, seconds: float) -> Transform:
        """T_now_later."""
        return screw(seconds * self.twist + seconds**2 / 2 * self.acceleration)

    def deskew(self, points: Points, offsets_s: Floats, centre_m: Floats | None = None) -> Points:
        """Where the sensor would see now what it saw `offsets_s` later. Points are relative to `centre_m`."""
        centre_m = np.zeros(3) if centre_m is None else centre_m
        return _deskew(points, offsets_s, centre_m, self.twist, self.acceleration)


@kernel
def _deskew(
    points: Points, offsets_s: Floats, centre_m: Floats, twist: Floats, acceleration: Floats
) -> Points:
    """`screw` for each point, with series for its sines, which hold to 1e-5 up to a radian."""
    moved = np.empty_like(points)
    for i in range(len(points)):
        t = np.float64(offsets_s[i])
        h = t * t / 2
        u, v, w = (
            t * twist[0] + h * acceleration[0],
            t * twist[1] + h * acceleration[1],
            t * twist[2] + h * acceleration[2],
        )
        a, b, c = (
            t * twist[3] + h * acceleration[3],
            t * twist[4] + h * acceleration[4],
            t * twist[5] + h * acceleration[5],
        )
        x, y, z = points[i, 0] + centre_m[0], points[i, 1] + centre_m[1], points[i, 2] + centre_m[2]
        square = a * a + b * b + c * c
        first = 1 / 2 - square * (1 / 24 - square * (1 / 720 - square / 40320))
        second = 1 / 6 - square * (1 / 120 - square / 5040)
        # The point's own velocity, and that turned once and twice.
        dx, dy, dz = u + b * z - c * y, v + c * x - a * z, w + a * y - b * x
        ex, ey, ez = b * dz - c * dy, c * dx - a * dz, a * dy - b * dx
        fx, fy, fz = b * ez - c * ey, c * ex - a * ez, a * ey - b * ex
        moved[i, 0] = points[i, 0] + dx + first * ex + second * fx
        moved[i, 1] = points[i, 1] + dy + first * ey + second * fy
        moved[i, 2] = points[i, 2] + dz + first * ez + second * fz
    return moved
