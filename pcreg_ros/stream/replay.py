"""A bag through the node's session, with no pair dropped."""

from collections.abc import Callable, Iterator

from rosbags.serde import SerdeError

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.records import Record
from pcreg_ros.io.bags.writer import BagWriter, build
from pcreg_ros.io.messages import POSE_TYPE, TF_TYPE
from pcreg_ros.stream.health import stamps_never_match
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.pairing import Scan, ScanPair
from pcreg_ros.stream.session import Outcome, Session

SIDE_TOPICS = {"/tf": TF_TYPE, "/tf_static": TF_TYPE, "/initialpose": POSE_TYPE}
REGISTERED_TOPIC = "/pcreg/registered"


class Replay:
    """With no target topic and no target file, each source scan is registered to the one before."""

    def __init__(
        self, bag: Bag, session: Session, source: str, target: str | None, output: BagWriter | None
    ) -> None:
        self._bag, self._session, self._output = bag, session, output
        self._source, self._target = source, target
        self.sequential = target is None and not session.settings.target_file
        self.topics = {source, target or source} | {
            t.name for t in bag.counts if SIDE_TOPICS.get(t.name) == t.message_type
        }
        self._previous: Scan | None = None
        self._now_ns = 0

    def run(self, on_record: Callable[[], object]) -> Iterator[Outcome]:
        """Every outcome that can be had. Check `bag.damage` afterwards."""
        for record in self._bag.records(self.topics):
            self._now_ns = max(self._now_ns, record.time_ns)
            yield from self._advance(self._take_in(record), flush=False)
            on_record()
        yield from self._advance([], flush=True)

    def why_no_pairs(self) -> Notice:
        pairer = self._session.pairer
        if pairer.source.waiting and pairer.target.waiting:
            return stamps_never_match(pairer, self._source, self._target or "")
        return Notice(StreamCode.TOO_FEW_CLOUDS, "too few valid clouds to make a pair")

    def _take_in(self, record: Record) -> list[ScanPair]:
        session, name = self._session, record.topic.name
        try:
            message = record.message()
        except SerdeError as error:
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"dropped a message on {name}: {error}", name))
            return []
        if self._output:
            self._output.copy(record)
        if name == "/initialpose":
            session.add_initial_pose(message)
        elif name in SIDE_TOPICS:
            session.add_tf(message, static=name == "/tf_static")
        elif self.sequential:
            if scan := session.read_scan("source", message, self._now_ns, record.time_ns):
                previous, self._previous = self._previous, scan
                return [ScanPair(scan, previous, scan.stamp_ns or scan.clock_ns)] if previous else []
        else:
            # A recorder does not always know that a topic was latched, but a lone message is a map.
            latched = record.topic.latched or self._bag.count(name) == 1 < self._bag.count(self._source)
            for side in (
                side for side, topic in (("target", self._target), ("source", self._source)) if topic == name
            ):
                session.add_cloud(side, message, self._now_ns, record.time_ns, latched)
        return []

    def _advance(self, pairs: list[ScanPair], flush: bool) -> Iterator[Outcome]:
        session, output, now_ns = self._session, self._output, self._now_ns
        for pair in pairs + session.take_pairs(now_ns, flush):
            outcome = session.process(pair, now_ns)
            if output and outcome.result.accepted:
                output.write(
                    REGISTERED_TOPIC,
                    now_ns,
                    build.cloud(outcome.registered(), pair.target.frame, pair.stamp_ns),
                )
            yield outcome
        if output:
            broadcast = session.broadcaster.due(now_ns, flush)
            for edge in broadcast.dynamic:
                output.write("/tf", now_ns, build.tf([edge]))
            if broadcast.static:
                output.write("/tf_static", now_ns, build.tf(broadcast.static))
