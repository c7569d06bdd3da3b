"""A bag through the node's session, with no pair dropped."""

from collections.abc import Callable, Iterator

from rosbags.serde import SerdeError

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.records import Record
from pcreg_ros.io.bags.writer import BagWriter, build
from pcreg_ros.io.messages import POSE_TYPE, TF_TYPE
from pcreg_ros.stream.events import Event, PairRegistered, StaticTransformsChanged, TransformDue
from pcreg_ros.stream.health import stamps_never_match
from pcreg_ros.stream.notices import Notice, StreamCode, log
from pcreg_ros.stream.session import Session
from pcreg_ros.stream.settings import SOURCE, TARGET, StreamSettings

POSE_TOPICS = {"/tf": TF_TYPE, "/tf_static": TF_TYPE, "/initialpose": POSE_TYPE}
REGISTERED_TOPIC = "/pcreg/registered"


class Replay:
    """`cloud_topics` is by sensor name. With no target at all, the source's odometry is given."""

    def __init__(
        self, bag: Bag, settings: StreamSettings, cloud_topics: dict[str, str], output: BagWriter | None
    ) -> None:
        self._bag, self._cloud_topics, self._output = bag, cloud_topics, output
        self._now_ns = 0
        successive = TARGET not in cloud_topics and not settings.target_file
        self.session = Session(settings, lambda: self._now_ns, successive=successive)
        self.topics = set(cloud_topics.values())
        self.topics |= {
            topic.name for topic in bag.counts if POSE_TOPICS.get(topic.name) == topic.message_type
        }

    def run(self, on_record: Callable[[], object]) -> Iterator[Event]:
        """Every event that can be had. Check `bag.damage` afterwards."""
        for record in self._bag.records(self.topics):
            self._now_ns = max(self._now_ns, record.time_ns)
            self._add(record)
            yield from self._step(flush=False)
            on_record()
        yield from self._step(flush=True)

    def why_no_pairs(self) -> Notice:
        gap_ns = self.session.link.pairer.unmatched_gap_ns()
        if gap_ns is None:
            return Notice(StreamCode.TOO_FEW_CLOUDS, "too few valid clouds to make a pair")
        return stamps_never_match(gap_ns, self._cloud_topics[SOURCE], self._cloud_topics[TARGET])

    def _add(self, record: Record) -> None:
        topic = record.topic.name
        try:
            message = record.message()
        except SerdeError as error:
            log.warning(Notice(StreamCode.MALFORMED_MESSAGE, f"dropped a message on {topic}: {error}", topic))
            return
        if self._output:
            self._output.copy(record)
        if topic == "/initialpose":
            self.session.add_initial_pose(message)
        elif topic in POSE_TOPICS:
            self.session.add_tf(message, static=topic == "/tf_static")
        for sensor_name, cloud_topic in self._cloud_topics.items():
            if cloud_topic == topic:
                latched = record.topic.latched or self._is_map(topic)
                self.session.add_cloud(sensor_name, message, self._now_ns, record.time_ns, latched=latched)

    def _is_map(self, topic: str) -> bool:
        """A recorder does not always know that a topic was latched, but a lone message is a map."""
        return self._bag.count(topic) == 1 and self._bag.count(self._cloud_topics[SOURCE]) > 1

    def _step(self, *, flush: bool) -> list[Event]:
        events = self.session.step(flush=flush)
        if self._output:
            for event in events:
                _write(self._output, event, self._now_ns)
        return events


def _write(output: BagWriter, event: Event, now_ns: int) -> None:
    match event:
        case TransformDue(edge):
            output.write("/tf", now_ns, build.tf([edge]))
        case StaticTransformsChanged(edges) if edges:
            output.write("/tf_static", now_ns, build.tf(edges))
        case PairRegistered(pair, result) if result.accepted:
            cloud = build.cloud(event.registered_cloud(), pair.target.frame, pair.stamp_ns)
            output.write(REGISTERED_TOPIC, now_ns, cloud)
