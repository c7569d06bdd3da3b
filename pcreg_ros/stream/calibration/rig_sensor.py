"""What a calibration remembers of one sensor."""

import math
from collections import deque

import numpy as np

from pcreg_ros.geometry.arrays import Points
from pcreg_ros.io.messages import NS
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.motion.trail import TrailKeeper
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.stream.calibration.driven import Stretch
from pcreg_ros.stream.calibration.stops import Stop

DRIVEN_POINTS = 40_000  # of a sweep
MAX_STRETCH_SWEEPS = 80
REMEMBERED = 100  # sweeps, for their lags and whether they moved
MIN_MOVES = 2


class RigSensor:
    def __init__(self, name: str, registrar: Registrar) -> None:
        self.name = name
        self.sweeps = self.unusable = 0
        self.stop: Stop | None = None  # the one that its last sweep belongs to
        self.last_long_stop: Stop | None = None
        self.moves = 0  # sweeps of this stretch that ended a stop
        self.is_frozen = False
        self.repeats_since_s: float | None = None  # if its last sweep was a copy of the one before
        self._last: tuple[float, Points] | None = None
        self._recent: deque[Sweep] = deque(maxlen=MAX_STRETCH_SWEEPS)
        self._lags_s: deque[float] = deque(maxlen=REMEMBERED)
        self._moved: deque[tuple[float, bool]] = deque(maxlen=REMEMBERED)  # by arrival
        self._keeper = TrailKeeper(registrar)

    @property
    def lag_s(self) -> float:
        """From its clock to that of the arrivals, by the sweep that was held up least."""
        return min(self._lags_s, default=math.nan)

    @property
    def stretch_sweeps(self) -> int:
        return len(self._recent)

    def compare_with_last(self, sweep: Sweep, arrival_s: float) -> None:
        if self._last and np.array_equal(self._last[1], sweep.cloud.points):
            self.repeats_since_s = self._last[0]
        else:
            self._last, self.repeats_since_s, self.is_frozen = (arrival_s, sweep.cloud.points), None, False

    def kept_moving(self, start_s: float, end_s: float) -> bool:
        moved = [moved for arrival_s, moved in self._moved if start_s < arrival_s <= end_s]
        return sum(moved) >= max(MIN_MOVES, len(moved) / 2)

    def remember(self, sweep: Sweep, arrival_s: float, *, moved: bool) -> None:
        self.sweeps, self.moves = self.sweeps + 1, self.moves + moved
        self._moved.append((arrival_s, moved))
        end_s = 0.0 if sweep.offsets_s is None else float(sweep.offsets_s.max())
        self._lags_s.append(arrival_s - sweep.stamp_ns / NS - end_s)
        self._recent.append(sweep.thinned(DRIVEN_POINTS))

    def take_stretch(self) -> Stretch:
        stretch = Stretch(tuple(self._recent), self._keeper)
        self._recent.clear()
        self.moves = 0
        return stretch
