"""Why a pose was accepted or rejected, for programs. docs/troubleshooting.md explains each."""

from enum import Enum


class Code(str, Enum):
    ALIGNED = "aligned"
    TOO_FEW_POINTS = "too_few_points"
    DIFFERENT_SIZES = "different_sizes"
    IMPLAUSIBLE_SIZE = "implausible_size"
    NOT_IN_MAP = "not_in_map"
    NO_POSE_YET = "no_pose_yet"
    UNKNOWN_MOTION = "unknown_motion"
    LOST = "lost"
    UNCONSTRAINED = "unconstrained"
    AMBIGUOUS = "ambiguous"
    NO_SURFACES = "no_surfaces"
    MIRRORED = "mirrored"
    SCALED = "scaled"
    LITTLE_OVERLAP = "little_overlap"
    CONTRADICTION = "contradiction"
    WEAK_AGREEMENT = "weak_agreement"

    def __str__(self) -> str:
        return self.value
