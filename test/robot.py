"""The rest of a robot, as the node under test sees it."""

import itertools
import re
import time

from rcl_interfaces.srv import GetParameters
from rclpy.duration import Duration
from rclpy.parameter import parameter_value_to_python
from support import cloud_message, ns, tf_message

from pcreg_ros.io.messages import CLOUD_TYPE, POSE_TYPE, TF_TYPE, stamp_ns
from pcreg_ros.ros.convert import build
from tools.harness import PATIENCE_S, Peer, Process, node_command, wait_for

SWEEP_S = 0.15  # the pace of a repeating sensor; no test depends on it
OUTPUTS = {
    "/pcreg/registered": CLOUD_TYPE,
    "/pcreg/pose": POSE_TYPE,
    "/diagnostics": "diagnostic_msgs/msg/DiagnosticArray",
}


class Robot:
    """Its stamps are in simulated time, unless a test turns that off."""

    def __init__(self, stack, *arguments, command=None, environment=None, **parameters):
        self.node = stack.enter_context(
            Process(
                command
                or [*node_command(**{"tf_discovery_s": 0, "use_sim_time": True, **parameters}), *arguments],
                environment,
            )
        )
        self.peer = stack.enter_context(Peer())
        self.frames = {"source": "side", "target": "top"}
        self.publishers, self._static = {}, []
        self.peer.listen_to_tf()
        for topic, kind in OUTPUTS.items():
            self.peer.listen(topic, kind)
        self.node.wait_until(lambda: self.peer.heard["/diagnostics"], "the first status")

    def heard(self, topic):
        return wait_for(lambda: self.peer.heard[topic], f"a message on {topic}")[-1]

    def connect(self, topic, kind=CLOUD_TYPE, **qos):
        if topic not in self.publishers:
            self.publishers[topic] = self.peer.publisher(topic, kind, **qos)
        return self.publishers[topic]

    def send(self, side, points, stamp_s):
        self.connect(f"/{side}").publish(cloud_message(points, self.frames[side], stamp_s, build))

    def send_pair(self, pair, stamp_s):
        self.send("target", pair.target, stamp_s)
        self.send("source", pair.source, stamp_s)

    def send_tf(self, parent, child, T, stamp_s=None):
        message = tf_message(parent, child, T, stamp_s or 0, build)
        if stamp_s is None:
            message.transforms = self._static = self._static + message.transforms
        publisher = self.connect("/tf_static" if stamp_s is None else "/tf", TF_TYPE, latched=stamp_s is None)
        wait_for(lambda: publisher.get_subscription_count() > 1, "the node to subscribe")
        publisher.publish(message)
        if stamp_s is None:
            assert publisher.wait_for_all_acked(Duration(seconds=PATIENCE_S))

    def until(self, look, act, what="a result"):
        """Repeat `act(n)` as a sensor would, until `look` finds something."""
        numbers = itertools.count()

        def act_and_look():
            act(next(numbers))
            time.sleep(SWEEP_S)
            return look()

        return self.node.wait_until(act_and_look, what)

    def until_logged(self, pattern, act):
        self.until(lambda: re.search(pattern, self.node.output), act, f"{pattern!r} in the log")

    def register(self, pair, stamp_s, child=None):
        """The edge that the node publishes for one pair."""

        def look():
            edges = (
                edge
                for edge in self.peer.edges()
                if edge.stamp_ns == ns(stamp_s) and edge.parent == self.frames["target"]
            )
            return next((edge for edge in edges if child in (None, edge.child)), None)

        return self.until(look, lambda _: self.send_pair(pair, stamp_s))

    def parameters(self, *names, node="/pcreg"):
        values = self.peer.call(f"{node}/get_parameters", GetParameters, names=list(names)).values
        return dict(zip(names, map(parameter_value_to_python, values), strict=True))

    def stamped(self, topic, stamp_s):
        return wait_for(
            lambda: next((m for m in self.peer.heard[topic] if stamp_ns(m.header) == ns(stamp_s)), None),
            topic,
        )

    def status(self, wanted, act=lambda _: None):
        """The next status that is `wanted`, as a dictionary. Meanwhile `act` is repeated."""
        heard = self.peer.heard["/diagnostics"]
        first = len(heard)
        return self.until(lambda: next(filter(wanted, map(_status, heard[first:])), None), act, "a status")


def _status(message):
    (status,) = message.status
    values = {entry.key: entry.value for entry in status.values}
    return {"stamp_ns": stamp_ns(message.header), "level": status.level, "message": status.message, **values}
