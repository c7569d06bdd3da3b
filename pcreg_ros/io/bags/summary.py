"""What clouds a bag holds."""

from dataclasses import dataclass

from rosbags.serde import SerdeError

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.messages import NS, frame_name

TIMED_CLOUDS = 21


@dataclass(frozen=True)
class CloudTopic:
    topic: str
    count: int
    rate_hz: float  # over its first clouds, so that a long bag is not read through
    frame: str
    points: int


def summarise(bag: Bag) -> list[CloudTopic]:
    if not any(map(bag.count, bag.cloud_topics)):
        causes = "; ".join(bag.undecodable.values())
        raise ValueError(f"{bag.path}: {causes or 'it holds no PointCloud2 messages'}")
    topics = []
    for name in filter(bag.count, bag.cloud_topics):
        records = bag.records([name])
        first = next(records, None)
        if first is None:
            raise ValueError(f"{bag.damage or bag.path}: no message on {name} can be read")
        later = zip(range(min(bag.count(name), TIMED_CLOUDS) - 1), records, strict=False)
        spans_ns = [record.time_ns - first.time_ns for _, record in later]
        rate_hz = len(spans_ns) * NS / spans_ns[-1] if spans_ns and spans_ns[-1] else 0.0
        try:
            cloud = first.message()
        except SerdeError as error:
            raise ValueError(f"{bag.path}: the first message on {name} cannot be read: {error}") from error
        topics.append(
            CloudTopic(
                name, bag.count(name), rate_hz, frame_name(cloud.header.frame_id), cloud.width * cloud.height
            )
        )
    return topics
