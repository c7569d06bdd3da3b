"""The real node in another process, and a peer that talks to it."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter

from pcreg_ros.io.messages import TF_TYPE, Edge, read_edge
from pcreg_ros.ros import fastdds
from pcreg_ros.ros.convert import message_class
from pcreg_ros.ros.qos import profile
from pcreg_ros.ros.readiness import READY_FILE_VARIABLE

Found = TypeVar("Found")

PATIENCE_S = 60.0  # only a failure waits this long
START_PATIENCE_S = 180.0  # a first start compiles the kernels
NODE = (sys.executable, "-m", "pcreg_ros.ros.main")
PCREG = (sys.executable, "-m", "pcreg_ros.cli")
LARGE_CLOUDS = {fastdds.profile_variable(): str(Path(__file__).parents[1] / "config" / fastdds.PROFILE_NAME)}


def wait_for(look: Callable[[], Found | None], what: str, patience_s: float = PATIENCE_S) -> Found:
    deadline_s = time.monotonic() + patience_s
    while not (found := look()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"waited {patience_s:g} s for {what}")
        time.sleep(0.01)
    return found


class Process(ExitStack):
    """A child whose output is collected, and which is stopped on leaving `with`."""

    def __init__(self, command: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.lines: list[str] = []
        # A shell's background job ignores SIGINT, and so would its children.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.child = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        self._reader = threading.Thread(
            target=lambda: self.lines.extend(self.child.stdout or ()), daemon=True
        )
        self._reader.start()
        self.callback(self.stop)

    @property
    def output(self) -> str:
        return "".join(self.lines)

    def wait_until(self, look: Callable[[], Found | None], what: str) -> Found:
        """Fails with the child's output, and at once if the child ends first."""

        def look_while_running() -> Found | None:
            ended = not self._reader.is_alive()
            found = look()
            if ended and not found:
                raise RuntimeError(f"the process ended before {what}:\n{self.output}")
            return found

        try:
            return wait_for(look_while_running, what, START_PATIENCE_S)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the process said:\n{self.output}") from error

    def wait_for(self, pattern: str) -> re.Match[str]:
        return self.wait_until(lambda: re.search(pattern, self.output), f"{pattern!r} in the output")

    def stop(self, how: int = signal.SIGINT) -> int:
        self.child.send_signal(how)
        try:
            self.child.wait(15)
        except subprocess.TimeoutExpired:
            os.killpg(self.child.pid, signal.SIGKILL)  # with any children of its own
        self._reader.join(5)
        return self.child.wait()


class NodeProcess(Process):
    def __init__(self, command: Sequence[object], environment: Mapping[str, str] | None = None) -> None:
        folder = tempfile.TemporaryDirectory()
        self._ready_file = Path(folder.name, "ready")
        super().__init__(command, {**(environment or {}), READY_FILE_VARIABLE: str(self._ready_file)})
        self.callback(folder.cleanup)

    def wait_until_ready(self) -> None:
        self.wait_until(self._ready_file.exists, "the node's readiness")


def node_command(**parameters: object) -> list[str]:
    return [
        *NODE,
        "--ros-args",
        *(word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")),
    ]


class Peer(ExitStack):
    """A node that spins in the background and keeps what it hears."""

    def __init__(self) -> None:
        super().__init__()
        context = rclpy.Context()
        rclpy.init(args=[], context=context)
        self.node = rclpy.create_node(f"peer_{os.getpid()}", context=context)
        self.heard: dict[str, list[Any]] = defaultdict(list)
        executor, stopping = SingleThreadedExecutor(context=context), threading.Event()
        executor.add_node(self.node)

        def spin() -> None:
            while not stopping.is_set():
                executor.spin_once(0.05)

        spinner = threading.Thread(target=spin, daemon=True)
        spinner.start()
        for undo in (context.try_shutdown, self.node.destroy_node, spinner.join, stopping.set):
            self.callback(undo)

    def listen(
        self, topic: str, message_type: str, keep: Callable[[Any], object] = lambda message: message
    ) -> Any:
        qos = profile(100, latched=topic in ("/tf_static", "/pcreg/map"))
        return self.node.create_subscription(
            message_class(message_type), topic, lambda message: self.heard[topic].append(keep(message)), qos
        )

    def listen_to_tf(self) -> None:
        self.listen("/tf", TF_TYPE)
        self.listen("/tf_static", TF_TYPE)

    def edges(self, topic: str = "/tf") -> list[Edge]:
        return [
            read_edge(stamped, topic == "/tf_static")
            for message in self.heard[topic]
            for stamped in message.transforms
        ]

    def publisher(
        self, topic: str, message_type: str, *, reliable: bool = True, latched: bool = False
    ) -> Any:
        """A publisher that some subscriber has matched."""
        publisher = self.node.create_publisher(
            message_class(message_type), topic, profile(10, reliable=reliable, latched=latched)
        )
        wait_for(publisher.get_subscription_count, f"a subscriber to {topic}")
        return publisher

    def call(self, service: str, kind: Any, **request: Any) -> Any:
        client = self.node.create_client(kind, service)
        wait_for(client.service_is_ready, service)
        future = client.call_async(kind.Request(**request))
        wait_for(future.done, f"a reply from {service}")
        return future.result()

    def set_parameters(self, **values: Any) -> Any:
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        kind = message_class("rcl_interfaces/srv/SetParametersAtomically")
        return self.call("/pcreg/set_parameters_atomically", kind, parameters=parameters).result
