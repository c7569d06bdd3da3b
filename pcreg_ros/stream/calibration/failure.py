"""Why two sensors gave no measurement, and what to do about it."""

from dataclasses import dataclass, replace

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.verify.verdict import describe_motions

PARK_ELSEWHERE = "park where both sensors see walls, poles or furniture that face several ways"
DRIVE = "drive past buildings or poles, with a turn and a change of speed"
REMEDIES = {
    Code.LITTLE_OVERLAP: "drive or turn on the spot, so that one sensor sees what the other has seen",
    Code.AMBIGUOUS: "record somewhere less regular, or give a rough mounting in a URDF or on /tf_static",
    Code.TOO_FEW_POINTS: "check the driver, and any crop",
}


@dataclass(frozen=True)
class Failure:
    cause: str
    remedy: str
    T_target_source: Transform | None = None  # the best estimate
    confidence: float = 0.0
    is_refuted: bool = False  # the estimate is known to be wrong, however well it fits

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}" if self.remedy else self.cause

    def inverse(self) -> "Failure":
        if self.T_target_source is None:
            return self
        return replace(self, T_target_source=invert(self.T_target_source))

    @classmethod
    def of(cls, result: Registration, *, driven: bool) -> "Failure":
        remedy = DRIVE if driven else REMEDIES.get(result.code, PARK_ELSEWHERE)
        if result.code in (Code.MIRRORED, Code.SCALED, Code.DIFFERENT_SIZES):
            remedy = ""  # the reason has it
        return cls(result.reason, remedy, result.T_target_source, result.confidence)

    @classmethod
    def undetermined(cls, motions: Floats, T_target_source: Transform, *, driven: bool) -> "Failure":
        cause = f"undetermined: nothing that both sensors saw resists {describe_motions(motions)}"
        remedy = "drive a U-turn or a figure of eight near buildings or poles" if driven else PARK_ELSEWHERE
        return cls(cause, remedy, T_target_source, confidence=1.0)


SKEWED = Failure(
    "the sweeps are skewed by the motion, and have no point times to undo that",
    "stop for a second, or have the driver send its point times",
    confidence=2.0,  # no other failure is worth telling
)
