"""Rates, drops and verdicts, and advice when the streams give no pairs."""

from dataclasses import dataclass

from pcreg_ros.io.messages import NS
from pcreg_ros.registration.result import Registration
from pcreg_ros.registration.settings import SIDES
from pcreg_ros.stream.notices import Notice, StreamCode
from pcreg_ros.stream.pairing import Inlet, Pairer
from pcreg_ros.stream.session import Session

SILENCE_NS = 3 * NS
CHANCE_TO_PAIR_NS = NS // 2  # for streams that have only just begun
OK, WARN = 0, 1  # the levels of DiagnosticStatus


@dataclass(frozen=True)
class Publishers:
    """What the ROS graph says about an input's topic."""

    topic: str
    advice: str  # for when it is silent


@dataclass(frozen=True)
class Status:
    level: int
    message: str
    values: dict[str, str]


def stamps_never_match(pairer: Pairer, source_topic: str, target_topic: str) -> Notice:
    gap_s = (pairer.source.waiting[-1].stamp_ns - pairer.target.waiting[-1].stamp_ns) / NS
    return Notice(
        StreamCode.STAMPS_NEVER_MATCH,
        f"stamps never match: {source_topic} is {gap_s:+.3f} s from {target_topic}; "
        "synchronise the sensors, raise max_pair_gap_s, or set pairing to arrival",
    )


class Health:
    def __init__(self, session: Session, now_ns: int) -> None:
        self._session, self._started_ns = session, now_ns
        self._last_pair_ns = now_ns
        self._last: Registration | None = None
        self.counts = dict.fromkeys(("accepted", "rejected", "dropped", "errors"), 0)

    def count(self, result: Registration, now_ns: int) -> None:
        self.counts["accepted" if result.accepted else "rejected"] += 1
        self._last, self._last_pair_ns = result, now_ns

    def problems(self, now_ns: int, publishers: dict[str, Publishers]) -> list[Notice]:
        """Why no pairs are coming, if they are not."""
        pairer, settings = self._session.pairer, self._session.settings
        if now_ns - self._last_pair_ns < SILENCE_NS:
            return []
        expected = SIDES[:1] if settings.target_file or pairer.fixed_target() else SIDES
        silent = [
            Notice(
                StreamCode.SILENT_INPUT,
                f"no {side} clouds on {publishers[side].topic}: {publishers[side].advice}",
                side,
            )
            for side in expected
            if self._silent(getattr(pairer, side), now_ns)
        ]
        unpaired = all(
            inlet.waiting and now_ns - inlet.waiting[0].arrival_ns >= CHANCE_TO_PAIR_NS
            for inlet in (pairer.source, pairer.target)
        )
        if silent or len(expected) == 1 or not unpaired:
            return silent
        return [stamps_never_match(pairer, publishers["source"].topic, publishers["target"].topic)]

    def status(self, now_ns: int, problems: list[Notice]) -> Status:
        session, last = self._session, self._last
        values = {name: str(count) for name, count in {**self.counts, "malformed": session.malformed}.items()}
        values |= {"mode": session.settings.mode, "device": str(session.registrar.device)}
        values["pairing"] = "arrival" if session.pairer.by_arrival else "stamp"
        for side in SIDES:
            inlet: Inlet = getattr(session.pairer, side)
            alive = len(inlet.times_ns) > 1 and not self._silent(inlet, now_ns)
            values[f"{side}_rate_hz"] = f"{NS / inlet.period_ns(by_arrival=True) if alive else 0:.1f}"
            values[f"{side}_received"] = str(inlet.received)
        if session.settings.mode == "calibrate":
            values["calibration"] = session.calibrator.state.text
            values["calibration_code"] = session.calibrator.state.code.value
        if last:
            values["verdict"], values["method"] = last.reason, last.method
            values["verdict_code"] = last.code.value
            values |= {
                name: f"{getattr(last, name):.4g}" for name in ("confidence", "fitness", "overlap", "rmse")
            }
            values |= {f"{stage}_ms": f"{1e3 * seconds:.1f}" for stage, seconds in last.timings.items()}
        if problems:
            return Status(WARN, "; ".join(map(str, problems)), {"code": problems[0].code.value, **values})
        if not last:
            code = StreamCode.WAITING_FOR_FIRST_PAIR
            return Status(WARN, "waiting for the first pair", {"code": code.value, **values})
        return Status(OK if last.accepted else WARN, last.reason, {"code": last.code.value, **values})

    def _silent(self, inlet: Inlet, now_ns: int) -> bool:
        return now_ns - (inlet.times_ns[-1][1] if inlet.times_ns else self._started_ns) >= SILENCE_NS
