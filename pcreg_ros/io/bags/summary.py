"""What clouds a bag holds."""

from dataclasses import dataclass

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.messages import NS, frame_name, wrong_type_advice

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
        livox = (
            wrong_type_advice(t.name, t.message_type)
            for t in bag.counts
            if t.message_type.endswith("CustomMsg")
        )
        raise ValueError(f"{bag.path}: {next(livox, 'it holds no PointCloud2 messages')}")
    topics = []
    for name in filter(bag.count, bag.cloud_topics):
        records = bag.records([name])
        first = next(records)
        later = zip(range(min(bag.count(name), TIMED_CLOUDS) - 1), records, strict=False)
        spans_ns = [record.time_ns - first.time_ns for _, record in later]
        rate_hz = len(spans_ns) * NS / spans_ns[-1] if spans_ns and spans_ns[-1] else 0.0
        cloud = first.message()
        topics.append(
            CloudTopic(
                name, bag.count(name), rate_hz, frame_name(cloud.header.frame_id), cloud.width * cloud.height
            )
        )
    return topics
