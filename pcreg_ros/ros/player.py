"""Publish a bag's clouds, tf and /clock, for machines without rosbag2."""

import time
from typing import Any

import rclpy
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock

from pcreg_ros.io.bags.reader import Bag
from pcreg_ros.io.bags.records import Record
from pcreg_ros.io.messages import NS, read_edge
from pcreg_ros.ros.convert import build, message_class
from pcreg_ros.ros.qos import profile
from pcreg_ros.stream.replay import POSE_TOPICS

CLOCK_STEP_NS = NS // 50  # several ticks to a LiDAR's sweep
POLL_S = 0.05
MATCH_S = 1.5  # a subscriber may see us later than we see it: Fast DDS repeats discovery each second
FLUSH_S = 0.5  # for the last messages to leave
LOOP_GAP_NS = NS // 10  # a sweep, so that two laps' clouds do not come at once


class Player:
    def __init__(self, bag: Bag, rate: float) -> None:
        self._bag, self._rate = bag, rate
        self._node = rclpy.create_node("pcreg_play")
        self._clock = self._node.create_publisher(Clock, "/clock", profile(1))
        topics = [
            t for t in bag.counts if t.name in bag.cloud_topics or POSE_TOPICS.get(t.name) == t.message_type
        ]
        self._publishers = {
            topic.name: self._node.create_publisher(
                message_class(topic.message_type),
                topic.name,
                profile(10, latched=topic.latched or topic.name == "/tf_static"),
            )
            for topic in topics
        }
        self._static: dict[str, Any] = {}

    def wait_for_subscribers(self, patience_s: float) -> None:
        deadline_s = time.monotonic() + patience_s
        clouds = [self._publishers[name] for name in self._bag.cloud_topics]
        while time.monotonic() < deadline_s:
            if any(publisher.get_subscription_count() for publisher in clouds):
                break
            time.sleep(POLL_S)
        time.sleep(MATCH_S)

    def play_once(self) -> None:
        started_s, first_ns, now_ns = time.monotonic(), None, 0
        for record in self._bag.records(self._publishers):
            if first_ns is None:
                first_ns, now_ns = record.time_ns, record.time_ns - 1
            while now_ns < record.time_ns:
                now_ns = min(now_ns + CLOCK_STEP_NS, record.time_ns)
                due_s = started_s + (now_ns - first_ns) / NS / self._rate
                time.sleep(max(due_s - time.monotonic(), 0))
                self._clock.publish(Clock(clock=build.time(now_ns)))
            self._publish(record)
        time.sleep(LOOP_GAP_NS / NS / self._rate)

    def _publish(self, record: Record) -> None:
        if record.topic.name == "/tf_static":
            # One publisher stands in for many, so it latches all their edges.
            self._static |= {
                stamped.child_frame_id: read_edge(stamped, static=True)
                for stamped in record.message().transforms
            }
            self._publishers["/tf_static"].publish(build.tf(self._static.values()))
        else:
            self._publishers[record.topic.name].publish(record.cdr())


def play(bag: Bag, *, rate: float, loop: bool, wait_s: float) -> None:
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        player = Player(bag, rate)
        player.wait_for_subscribers(wait_s)
        player.play_once()
        while loop:
            player.play_once()
        time.sleep(FLUSH_S)
    finally:
        rclpy.try_shutdown()
