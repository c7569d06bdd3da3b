"""Whether a tracked sensor has been carried off, perhaps to a place that looks much the same.

A changed part of the map comes into view bit by bit, and a kidnap changes the view all at once.
"""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Points, Transform
from pcreg_ros.geometry.surface import Surface
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.motion.track import MEMORY
from pcreg_ros.registration.maps.level import Spot

SUDDEN_DROP = 0.12  # of the score, from one scan to the next
MAX_DROP, MAX_GRADUAL_DROP = 0.025, 0.2  # of the score: after a sudden change of the view, and without one
# A drop in a scan's score against the scan before is a jump above this many usual changes, within the bounds.
UNUSUAL = 4.0
MIN_DISCONTINUITY, MAX_DISCONTINUITY = 0.015, 0.12


@dataclass(frozen=True)
class Seen:
    surface: Surface
    T_map_sensor: Transform


class KidnapWatch:
    def __init__(self) -> None:
        self.usual_score = 0.0  # against the map
        self.may_have_jumped = True  # since the last scan that was accepted
        self._last: Seen | None = None
        self._usual_continuity = self._last_score = 0.0
        self._usual_change = MAX_DISCONTINUITY / UNUSUAL

    def compare_with_last(self, seen: Seen, probes: Points) -> None:
        last, self._last = self._last, seen
        if last is None:
            return
        T_last_seen = invert(last.T_map_sensor) @ seen.T_map_sensor
        continuity = Spot.of(last.surface, last.surface.voxel_m, probes, T_last_seen).score
        drop = (self._usual_continuity or continuity) - continuity
        self.may_have_jumped |= drop > np.clip(
            UNUSUAL * self._usual_change, MIN_DISCONTINUITY, MAX_DISCONTINUITY
        )
        self._usual_change = MEMORY * self._usual_change + (1 - MEMORY) * abs(drop)
        self._usual_continuity = continuity + drop / 2

    def admit(self, score: float) -> bool:
        """Whether a scan fits the map well enough to be in the same place. If so, it is remembered."""
        self.may_have_jumped |= score < self._last_score - SUDDEN_DROP
        max_drop = MAX_DROP if self.may_have_jumped else MAX_GRADUAL_DROP
        if score < self.usual_score - max_drop:
            return False
        self.usual_score = MEMORY * (self.usual_score or score) + (1 - MEMORY) * score
        self.may_have_jumped, self._last_score = False, score
        return True
