"""The live node on full-size streams: tools/isolated python -m benchmarks.node [soak [MINUTES]]"""

import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.report import table
from benchmarks.sensors import KINDS, full_size_rig
from pcreg_ros.geometry.transforms import pose_error
from pcreg_ros.io.messages import CLOUD_TYPE, TF_TYPE, read_edge, stamp_ns
from tools.harness import LARGE_CLOUDS, NodeProcess, Peer, Process, node_command, wait_for

SECONDS = 15
WARM_UP_S = 3
SOAK_WARM_UP_SHARE = 0.1
BAD_EVERY = 30
WRONG_DEG, WRONG_M = 0.5, 0.1
MAX_MEMORY_RATIO = 1.05  # of the most to the least, once warm: more is a leak
MAX_LATENCY_RATIO = 2  # of the 99th percentile to the median: more is a stall
BUSY = (sys.executable, "-c", "while True: pass")


@dataclass(frozen=True)
class Sample:
    """One transform from the node."""

    latency_ms: float
    wrong: bool


def latency_ms(samples: list[Sample], percentile: float = 50) -> float:
    return float(np.percentile([sample.latency_ms for sample in samples], percentile))


def sensors(kind: str, *options: object) -> Process:
    return Process([sys.executable, "-m", "benchmarks.sensors", kind, *options], LARGE_CLOUDS)


def age_ms(header: Any) -> float:
    """Clouds are stamped just before they are published."""
    return (time.time_ns() - stamp_ns(header)) / 1e6


class Run(ExitStack):
    """The node, with a subscriber to its registered cloud and to /tf."""

    def __init__(self, kind: str, mode: str) -> None:
        super().__init__()
        self._T_true = full_size_rig(kind).T_target_source
        started_s = time.monotonic()
        self.node = self.enter_context(NodeProcess(node_command(mode=mode), LARGE_CLOUDS))
        self.node.wait_until_ready()
        self.ready_s = time.monotonic() - started_s
        self.peer = self.enter_context(Peer())
        self.peer.listen("/tf", TF_TYPE, self._measure)
        self.peer.listen("/pcreg/registered", CLOUD_TYPE, lambda _: None)

    def _measure(self, message: Any) -> Sample:
        (stamped,) = message.transforms
        waited_ms = age_ms(stamped.header)
        error_deg, error_m = pose_error(read_edge(stamped, static=False).T_parent_child, self._T_true)
        return Sample(waited_ms, wrong=error_deg > WRONG_DEG or error_m > WRONG_M)

    def watch(self, seconds: float) -> list[Sample]:
        heard = self.peer.heard["/tf"]
        first = len(heard)
        time.sleep(seconds)
        return heard[first:]

    def warm_up(self) -> None:
        wait_for(lambda: self.peer.heard["/tf"], "a transform")
        time.sleep(WARM_UP_S)

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.node.child.pid}/status").read_text("utf-8")
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def memory_mb(self) -> float:
        return float(psutil.Process(self.node.child.pid).memory_info().rss / 1e6)


def transport_ms(kind: str) -> float:
    """Until both clouds have reached a node that does nothing."""
    with sensors(kind), Peer() as peer:
        for topic in ("/source", "/target"):
            peer.listen(topic, CLOUD_TYPE, lambda message: age_ms(message.header))
        wait_for(lambda: len(peer.heard["/target"]) > 60, "clouds")
        return float(np.median(peer.heard["/target"][10:]))


def stream_row(kind: str, mode: str) -> list[object]:
    bare_ms = transport_ms(kind)
    with Run(kind, mode) as run, sensors(kind):
        run.warm_up()
        quiet = run.watch(SECONDS)
        with Process(BUSY):
            busy = run.watch(SECONDS)
        name = f"2 x {len(KINDS[kind].rays):,} points at {KINDS[kind].rate_hz} Hz, {mode}"
        latencies_ms = latency_ms(quiet), bare_ms, latency_ms(busy)
        return [name, len(quiet) / SECONDS, *latencies_ms, run.ready_s, run.memory_mb(), run.peak_mb()]


def soak(minutes: str = "10") -> bool:
    """A bad message every three seconds, and the publisher restarted half way."""
    seconds, memory_mb, samples = 60 * float(minutes), [], []
    with Run("lidar", "register") as run:
        for _ in range(2):
            with sensors("lidar", "--bad-every", BAD_EVERY):
                for _ in range(10):
                    samples.append(run.watch(seconds / 20))
                    memory_mb.append(run.memory_mb())
        alive = run.node.child.poll() is None and "ERROR" not in run.node.output
    skipped = round(SOAK_WARM_UP_SHARE * len(samples))
    everything, warm = list(chain(*samples)), list(chain(*samples[skipped:]))
    warm_mb = memory_mb[skipped:]
    median_ms, p99_ms = latency_ms(warm), latency_ms(warm, 99)
    wrong = len([sample for sample in everything if sample.wrong])
    memory = f"{min(warm_mb):.0f} to {max(warm_mb):.0f}"
    table(
        ["Minutes", "Transforms", "Wrong", "Crashes or errors", "MB", "Median ms", "99th percentile ms"],
        [[minutes, len(everything), wrong, 0 if alive else 1, memory, median_ms, p99_ms]],
    )
    steady = max(warm_mb) < MAX_MEMORY_RATIO * min(warm_mb) and p99_ms < MAX_LATENCY_RATIO * median_ms
    return alive and not wrong and steady


if __name__ == "__main__":
    if sys.argv[1:2] == ["soak"]:
        sys.exit(0 if soak(*sys.argv[2:]) else 1)
    table(
        [
            "Streams",
            "Hz out",
            "ms to /tf",
            "ms, transport alone",
            "ms, one core busy",
            "Ready in s",
            "MB",
            "Peak MB",
        ],
        (stream_row(*case) for case in (("lidar", "register"), ("lidar", "track"), ("depth", "track"))),
    )
