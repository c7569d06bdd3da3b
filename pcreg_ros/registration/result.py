"""What a registration returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Mask, Transform
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.registration.codes import Code

UNKNOWN_VARIANCE = 1e6  # finite, since filters and JSON both choke on inf


@dataclass(frozen=True)
class Registration:
    T_target_source: Transform
    """(4, 4) float64, from source to target coordinates. The best estimate, even when rejected."""
    accepted: bool
    code: Code
    """Why, for programs."""
    reason: str
    """Why the pose was accepted or rejected, in plain words."""
    confidence: float = 0.0
    """From 0 to 1: how often poses with such evidence were right in simulation."""
    fitness: float = 0.0
    """The share of the source's surface that lies on the target's."""
    overlap: float = 0.0
    """The same share for whichever cloud has more of itself covered."""
    rmse: float = 0.0
    """The RMS distance between the surfaces where they overlap, in metres."""
    covariance: Floats = field(default_factory=lambda: UNKNOWN_VARIANCE * np.eye(6))
    """(6, 6): x, y, z and rotation about x, y, z, along the target's axes, as in ROS."""
    unconstrained: Floats = field(default_factory=lambda: np.zeros((0, 6)))
    """Unit rows, ordered as the covariance: motions that the scene does not resist."""
    method: str = "none"
    """Where the pose came from: network, guess or candidate."""
    timings: dict[str, float] = field(default_factory=dict)
    """Seconds spent on prepare, network, polish and verify, and their total."""
    matches: Floats = field(default_factory=lambda: np.zeros((0, 2, 3)), repr=False)
    """The network's keypoint matches, surest first: a source and a target point, each in its own frame."""
    match_agrees: Mask = field(default_factory=lambda: np.zeros(0, bool), repr=False)
    """Which of the matches the pose explains."""

    @property
    def pose(self) -> UncertainPose:
        return UncertainPose(self.T_target_source, self.covariance)

    @classmethod
    def rejected(cls, code: Code, reason: str) -> "Registration":
        """For clouds on which no pose was even tried."""
        return cls(np.eye(4), False, code, reason)

    def to_json(self) -> dict[str, Any]:
        """Every field but the matches, as plain Python values."""
        return {
            "T_target_source": self.T_target_source.tolist(),
            "accepted": self.accepted,
            "code": self.code.value,
            "reason": self.reason,
            "confidence": self.confidence,
            "fitness": self.fitness,
            "overlap": self.overlap,
            "rmse": self.rmse,
            "covariance": self.covariance.tolist(),
            "unconstrained": self.unconstrained.tolist(),
            "method": self.method,
            "timings": self.timings,
        }
