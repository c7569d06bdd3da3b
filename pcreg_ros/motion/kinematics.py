"""A Kalman filter on a pose, its velocity and its acceleration, by Singer's model of a manoeuvring body.

Errors of the pose are steps of `transforms.perturb`, and those of its rates are along the body's axes.
The pose is measured against an anchor, such as a local map, whose own drift is carried along unmeasured,
about the world's origin.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import (
    difference,
    lever_jacobian,
    move_covariance,
    perturb,
    propagate,
    turn_both,
)
from pcreg_ros.geometry.uncertain import UncertainPose, variances
from pcreg_ros.motion.velocity import UNKNOWN, Velocity

POSE, TWIST, ACCELERATION, DRIFT = (slice(start, start + 6) for start in range(0, 24, 6))
ESTIMATED = slice(0, 18)
MANOEUVRE_S = 0.5  # how long an acceleration lasts
# Variances of the acceleration, in metres and radians a second squared. They follow what is measured.
LEAST_AGILITY = variances(1.5, 0.7).diagonal()
FIRST_AGILITY = variances(3.0, 2.5).diagonal()
TURN_S = 0.25
AGILITY_MEMORY_S = 2.0
MAX_QUADRUPLINGS = 12  # from a car's accelerations to a jump between two scans
USUAL_CHI_SQUARE = 6.0
ANYWHERE = variances(1e3, 1e2)
ANCHORED = variances(1e-4, 1e-5)  # keeps the covariance invertible
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)  # type: ignore[no-untyped-call, unused-ignore]


@dataclass(frozen=True)
class Kinematics:
    T: Transform
    twist: Floats
    acceleration: Floats
    covariance: Floats  # (24, 24)
    agility: Floats

    @classmethod
    def start(cls, pose: UncertainPose, velocity: Velocity) -> "Kinematics":
        agility = first_agility(velocity)
        blocks = pose.covariance + ANCHORED, velocity.covariance, np.diag(agility), np.zeros((6, 6))
        return cls(pose.T, velocity.twist, velocity.acceleration, block_diag(*blocks), agility)

    @property
    def pose(self) -> UncertainPose:
        """Against the anchor."""
        return UncertainPose(self.T, self.covariance[POSE, POSE])

    @property
    def velocity(self) -> Velocity:
        return Velocity(self.twist, self.acceleration, self.covariance[TWIST, TWIST])

    @property
    def drift(self) -> Floats:
        """The anchor's covariance, about the body."""
        return move_covariance(self.covariance[DRIFT, DRIFT], self.T[:3, 3])

    def predicted(self, seconds: float) -> "Kinematics":
        travel_s2, gain_s, left = _response(np.array(seconds))
        mean_twist = self.twist + travel_s2 / seconds * self.acceleration
        T = self.T @ Velocity(mean_twist).travel(seconds)
        to_world = (turn_both(self.T) + turn_both(T)) / 2
        transition = np.eye(24)
        transition[POSE, POSE] = lever_jacobian(T[:3, 3] - self.T[:3, 3])
        transition[POSE, TWIST], transition[POSE, ACCELERATION] = seconds * to_world, travel_s2 * to_world
        transition[TWIST, ACCELERATION] = gain_s * np.eye(6)
        transition[ACCELERATION, ACCELERATION] = left * np.eye(6)
        responses = _response(seconds * (_NODES + 1) / 2)
        noise = np.kron(responses * _WEIGHTS @ responses.T * seconds / MANOEUVRE_S, np.diag(self.agility))
        noise[POSE] = turn_both(T) @ noise[POSE]
        noise[:, POSE] = noise[:, POSE] @ turn_both(T).T
        covariance = propagate(transition, self.covariance)
        covariance[ESTIMATED, ESTIMATED] += noise
        return Kinematics(
            T, self.twist + gain_s * self.acceleration, left * self.acceleration, covariance, self.agility
        )

    def predicted_to_reach(self, measured: UncertainPose, seconds: float) -> "Kinematics":
        """With as much agility as it takes to allow a measured pose."""
        for factor in 4.0 ** np.arange(MAX_QUADRUPLINGS):
            predicted = replace(self, agility=factor * self.agility).predicted(seconds)
            if predicted.pose.widened(measured.covariance).chi_square(measured.T) < USUAL_CHI_SQUARE:
                break
        return replace(predicted, agility=self.agility)

    def mistimed(self, deviation_s: float) -> "Kinematics":
        """Allowing for an error in the time that has passed."""
        covariance, travel = self.covariance.copy(), deviation_s * turn_both(self.T) @ self.twist
        covariance[POSE, POSE] += np.outer(travel, travel)
        return replace(self, covariance=covariance)

    def unmoored(self, velocity_too: bool) -> "Kinematics":
        """With the pose unknown, so that a measurement of it says nothing of the velocity."""
        rates = UNKNOWN if velocity_too else self.covariance[TWIST, TWIST]
        if np.trace(rates) > np.trace(UNKNOWN):
            rates = UNKNOWN
        blocks = ANYWHERE, rates, np.diag(first_agility(self.velocity)), self.covariance[DRIFT, DRIFT]
        return replace(self, acceleration=np.zeros(6), covariance=block_diag(*blocks))

    def within_sweep(self, seconds: float) -> "Kinematics":
        """A moment earlier or later, where the points' own times have measured the motion."""
        transition = np.eye(24)
        transition[POSE, TWIST] = seconds * turn_both(self.T)
        transition[POSE, ACCELERATION] = seconds**2 / 2 * turn_both(self.T)
        transition[TWIST, ACCELERATION] = seconds * np.eye(6)
        T, twist = self.T @ self.velocity.travel(seconds), self.velocity.later(seconds).twist
        return replace(self, T=T, twist=twist, covariance=propagate(transition, self.covariance))

    def changed(self, change: Floats) -> "Kinematics":
        return replace(
            self,
            T=perturb(self.T, change[POSE]),
            twist=self.twist + change[TWIST],
            acceleration=self.acceleration + change[ACCELERATION],
        )

    def minus(self, other: "Kinematics") -> Floats:
        """The change that leads here from another state."""
        rates = self.twist - other.twist, self.acceleration - other.acceleration
        return np.concatenate([difference(self.T, other.T), *rates])

    def informed(self, information: Floats) -> "Kinematics":
        """With the covariance that is left after a measurement of the estimated part."""
        before = self.covariance[ESTIMATED, ESTIMATED]
        left = np.linalg.inv(np.eye(18) + before @ information)
        covariance = self.covariance.copy()
        covariance[ESTIMATED] = left @ covariance[ESTIMATED]
        covariance[DRIFT, ESTIMATED] = covariance[ESTIMATED, DRIFT].T
        return replace(self, covariance=(covariance + covariance.T) / 2)

    def with_pose(self, measured: UncertainPose) -> "Kinematics":
        return self._updated(POSE, difference(measured.T, self.T), measured.covariance + ANCHORED)

    def with_velocity(self, measured: Velocity) -> "Kinematics":
        return self._updated(TWIST, measured.twist - self.twist, measured.covariance)

    def anchored(self) -> "Kinematics":
        """With this pose as the anchor, so that its error becomes drift."""
        transition = np.eye(24)
        transition[POSE, POSE], transition[DRIFT, POSE] = 0, lever_jacobian(-self.T[:3, 3])
        covariance = propagate(transition, self.covariance)
        covariance[POSE, POSE] = self.covariance[POSE, POSE] / 100 + ANCHORED
        return replace(self, covariance=covariance)

    def adapted(self, before: "Kinematics", seconds: float) -> "Kinematics":
        """Expecting accelerations like the one since `before`. They rise at once and fade slowly."""
        unsure = self.covariance[TWIST, TWIST].diagonal()
        seen = np.maximum(np.square(self.twist - before.twist) - unsure, 0) / seconds**2
        seen = np.maximum(seen, np.repeat(seen.reshape(2, 3).mean(1), 3) / 2)  # one axis warns of the others
        remembered = self.agility * np.exp(-seconds / AGILITY_MEMORY_S)
        return replace(
            self, agility=np.maximum(np.maximum(remembered, (remembered + seen) / 2), LEAST_AGILITY)
        )

    def _updated(self, part: slice, innovation: Floats, noise: Floats) -> "Kinematics":
        information = np.zeros((18, 18))
        information[part, part] = np.linalg.inv(noise)
        change = self.covariance[ESTIMATED, part] @ np.linalg.solve(
            self.covariance[part, part] + noise, innovation
        )
        return self.changed(change).informed(information)


def first_agility(velocity: Velocity) -> Floats:
    """A body that turns fast soon turns at another rate."""
    agility: Floats = (
        FIRST_AGILITY + variances(0, float(np.linalg.norm(velocity.twist[3:])) / TURN_S).diagonal()
    )
    return agility


def _response(seconds: Floats) -> Floats:
    """What a unit of acceleration has done to the pose and the velocity by then, and what is left of it."""
    faded = -np.expm1(-seconds / MANOEUVRE_S)
    return np.array([MANOEUVRE_S * (seconds - MANOEUVRE_S * faded), MANOEUVRE_S * faded, 1 - faded])
