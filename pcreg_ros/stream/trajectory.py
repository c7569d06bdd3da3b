"""The poses of a run, as a TUM file and as a plot."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import quaternion, rigid
from pcreg_ros.io.atomic import atomic_path
from pcreg_ros.io.messages import NS
from pcreg_ros.io.plots import Moment, plot_run
from pcreg_ros.registration.result import Registration
from pcreg_ros.stream.scans import ScanPair

MAX_MOMENTS = 4000  # more than a plot has pixels across


def write_tum(poses: Iterable[tuple[int, Transform]], path: Path) -> None:
    """Each pose comes after its stamp in nanoseconds."""
    with atomic_path(path) as draft:
        draft.write_text("".join(_tum_line(stamp_ns, T) for stamp_ns, T in poses), encoding="ascii")


def _tum_line(stamp_ns: int, T: Transform) -> str:
    pose = " ".join(f"{value:.9f}" for value in (*T[:3, 3], *quaternion(T)))
    return f"{stamp_ns // NS}.{stamp_ns % NS:09} {pose}\n"


class Trajectory(ExitStack):
    """Open it with `with`. If `chained`, each pose is relative to the last, and the first is the origin."""

    def __init__(self, tum: Path | None, plot: Path | None, chained: bool) -> None:
        super().__init__()
        self._pairs, self._started = 0, False
        self._plot, self._chained = plot, chained
        self._T_last = rigid()
        self._moments: list[Moment] = []
        self._stride = 1
        self._file: TextIO | None = None
        if tum:
            draft = self.enter_context(atomic_path(tum))
            self._file = self.enter_context(draft.open("w", encoding="ascii"))
        self.push(self._draw_unless_failed)

    def add(self, pair: ScanPair, result: Registration) -> None:
        stamp_ns = pair.stamp_ns
        if result.accepted:
            if self._chained and not self._started:
                self._write_pose(pair.target.stamp_ns or pair.target.clock_ns)
            self._started = True
            self._T_last = self._T_last @ result.T_target_source if self._chained else result.T_target_source
            self._write_pose(stamp_ns)
        if self._plot and self._pairs % self._stride == 0:
            self._keep_for_plot(stamp_ns, result)
        self._pairs += 1

    def _write_pose(self, stamp_ns: int) -> None:
        if self._file:
            self._file.write(_tum_line(stamp_ns, self._T_last))

    def _keep_for_plot(self, stamp_ns: int, result: Registration) -> None:
        latency_s = result.timings.get("total", 0)
        self._moments.append(Moment(stamp_ns / NS, self._T_last, result.accepted, result.fitness, latency_s))
        if len(self._moments) == MAX_MOMENTS:  # a long run is thinned, so memory stays bounded
            self._moments = self._moments[::2]
            self._stride *= 2

    def _draw_unless_failed(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._plot and failure is None:
            plot_run(self._moments, self._plot)
