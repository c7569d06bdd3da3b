"""Rates, drops and verdicts, and advice when the streams give no pairs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from pcreg_ros.io.messages import NS
from pcreg_ros.io.pose_wording import deviation
from pcreg_ros.registration.codes import Code
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.link import Link
from pcreg_ros.stream.notices import Notice, StreamCode
from pcreg_ros.stream.scans import Sensor

SILENCE_NS = 3 * NS  # longer than DDS takes to discover a driver, and than a slow sensor's period
POSE_EXPIRED = "pose expired: no scan has been placed for so long that the transform has stopped"
CHANCE_TO_PAIR_NS = NS // 2  # for streams that have only just begun


@dataclass(frozen=True)
class Publishers:
    """What the ROS graph says about a sensor's topic."""

    topic: str
    advice: str  # for when it is silent


@dataclass(frozen=True)
class Status:
    code: StreamCode | Code
    message: str
    values: dict[str, str]

    @property
    def ok(self) -> bool:
        return self.code in (Code.ALIGNED, StreamCode.SETTLED)


@dataclass
class Counts:
    accepted: int = 0
    rejected: int = 0
    dropped: int = 0
    errors: int = 0
    malformed: int = 0


def stamps_never_match(gap_ns: int, source_topic: str, target_topic: str) -> Notice:
    text = (
        f"stamps never match: {source_topic} is {gap_ns / NS:+.3f} s from {target_topic}; "
        "synchronise the sensors, raise max_pair_gap_s, or set pairing to arrival"
    )
    return Notice(StreamCode.STAMPS_NEVER_MATCH, text)


class Health:
    def __init__(self, link: Link, now_ns: int) -> None:
        self.counts = Counts()
        self._link = link
        self._started_ns = self._last_pair_ns = now_ns
        self._last_result: Registration | None = None

    def count(self, result: Registration, now_ns: int) -> None:
        if result.accepted:
            self.counts.accepted += 1
        else:
            self.counts.rejected += 1
        self._last_result, self._last_pair_ns = result, now_ns

    def problems(self, now_ns: int, publishers: Mapping[str, Publishers]) -> list[Notice]:
        """Why no transforms or no pairs are coming, if they are not."""
        expired = [Notice(StreamCode.POSE_EXPIRED, POSE_EXPIRED)] if self._link.broadcaster.expired else []
        return expired + self._why_no_pairs(now_ns, publishers)

    def _why_no_pairs(self, now_ns: int, publishers: Mapping[str, Publishers]) -> list[Notice]:
        if now_ns - self._last_pair_ns < SILENCE_NS:
            return []
        pairer = self._link.pairer
        needed = [pairer.source] if pairer.fixed_target() else [pairer.source, pairer.target]
        silent = [sensor.name for sensor in needed if self._is_silent(sensor, now_ns)]
        if silent or pairer.fixed_target():
            return [silent_input(name, publishers[name]) for name in silent]
        gap_ns = pairer.unmatched_gap_ns()
        if gap_ns is None:
            return []
        both_waiting_since_ns = max(scans[0].arrival_ns for scans in pairer.waiting.values())
        if now_ns - both_waiting_since_ns < CHANCE_TO_PAIR_NS:
            return []
        source, target = publishers[pairer.source.name], publishers[pairer.target.name]
        return [stamps_never_match(gap_ns, source.topic, target.topic)]

    def status(self, now_ns: int, problems: list[Notice], mode: str, device: str) -> Status:
        pairer, result = self._link.pairer, self._last_result
        values = {name: str(count) for name, count in asdict(self.counts).items()}
        values |= {"mode": mode, "device": device, "pairing": "arrival" if pairer.by_arrival else "stamp"}
        for sensor in (pairer.source, pairer.target):
            values[f"{sensor.name}_rate_hz"] = f"{self._rate_hz(sensor, now_ns):.1f}"
            values[f"{sensor.name}_received"] = str(sensor.received)
        if mode == "calibrate":
            state = self._link.mounting().state
            values |= {"calibration": state.text, "calibration_code": state.code.value}
        if result:
            values |= _result_values(result)
        if problems:
            return Status(problems[0].code, "; ".join(problem.text for problem in problems), values)
        if result:
            return Status(result.code, result.reason, values)
        return Status(StreamCode.WAITING_FOR_FIRST_PAIR, "waiting for the first pair", values)

    def _rate_hz(self, sensor: Sensor, now_ns: int) -> float:
        if sensor.received < 2 or self._is_silent(sensor, now_ns):
            return 0.0
        return NS / sensor.period_ns(by_arrival=True)

    def _is_silent(self, sensor: Sensor, now_ns: int) -> bool:
        last_ns = sensor.last_arrival_ns()
        since_ns = self._started_ns if last_ns is None else last_ns
        return now_ns - since_ns >= SILENCE_NS


def silent_input(sensor_name: str, publishers: Publishers) -> Notice:
    whose = "" if sensor_name == publishers.topic else f"{sensor_name} "
    text = f"no {whose}clouds on {publishers.topic}: {publishers.advice}"
    return Notice(StreamCode.SILENT_INPUT, text, sensor_name)


def _result_values(result: Registration) -> dict[str, str]:
    shift_m, turn_deg = deviation(result.covariance)
    spread = {"deviation_m": f"{shift_m:.2g}", "deviation_deg": f"{turn_deg:.2g}"} if result.accepted else {}
    return {
        "verdict": result.reason,
        "verdict_code": result.code.value,
        "method": result.method,
        "confidence": f"{result.confidence:.4g}",
        "fitness": f"{result.fitness:.4g}",
        "overlap": f"{result.overlap:.4g}",
        **spread,
        "rmse": f"{result.rmse:.4g}",
        **{f"{stage}_ms": f"{1e3 * seconds:.1f}" for stage, seconds in result.timings.items()},
    }
