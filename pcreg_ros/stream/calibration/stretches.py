"""The ways to measure a pair of sensors over one stretch of driving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert
from pcreg_ros.io.messages import NS
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.stream.calibration.driven import DrivenPair, Stretch, either_way
from pcreg_ros.stream.calibration.failure import Failure
from pcreg_ros.stream.calibration.fusion import View
from pcreg_ros.stream.calibration.rig_graph import Names, RigGraph
from pcreg_ros.stream.scans import CLOCKS_DIFFER_NS

SAME_LAG_S = 0.01  # from stamp to arrival; sensors that differ by more may be on different clocks


@dataclass(frozen=True)
class Stretches:
    """Every sensor's, by name."""

    registrar: Registrar
    stretches: Mapping[str, Stretch]
    lags_s: Mapping[str, float]
    end_s: float

    def follow(self, names: Names, start: View) -> View | Failure:
        pair = self._pair(names, start)
        return self._stamped(
            names, either_way(pair, lambda one: one.follow(start), lambda one: one.follow(start.inverse()))
        )

    def search_sweeps(self, names: Names, last: View | None, rough: Sequence[Transform]) -> View | Failure:
        pair = self._pair(names, last)
        if pair.target.trail:
            return self._stamped(names, pair.search_sweeps(rough))
        return self._stamped(names, pair.inverse().search_sweeps([invert(T) for T in rough]).inverse())

    def search_maps(self, names: Names, last: View | None, rough: Sequence[Transform]) -> View | Failure:
        pair, inverses = self._pair(names, last), [invert(T) for T in rough]
        return self._stamped(
            names, either_way(pair, lambda one: one.search_maps(rough), lambda one: one.search_maps(inverses))
        )

    def clouds(self, reference: str, graph: RigGraph) -> dict[str, Cloud]:
        """A sweep of each sensor, all moved to one instant along the reference's trail."""
        trail, clouds = self.stretches[reference].trail, {}
        for name, stretch in self.stretches.items():
            if not stretch.sweeps:
                continue
            sweep = stretch.sweeps[len(stretch.sweeps) // 2]
            clouds[name] = sweep.cloud
            if trail and name in graph.poses:
                offset_s = graph.routes[name].clock_offset_s or self._first_offset_s((reference, name))
                if trail.covers(sweep.time_s + offset_s):
                    clouds[name] = Cloud.clean(trail.at_middle(sweep, graph.poses[name].T, offset_s))
        return clouds

    def _pair(self, names: Names, last: View | None) -> DrivenPair:
        offset_s = last.clock_offset_s if last and last.is_driven else self._first_offset_s(names)
        return DrivenPair(self.registrar, self.stretches[names[1]], self.stretches[names[0]], offset_s)

    def _lag_s(self, names: Names) -> float:
        return self.lags_s[names[1]] - self.lags_s[names[0]]

    def _first_offset_s(self, names: Names) -> float:
        """By the arrivals, for a sensor on a clock of its own."""
        return self._lag_s(names) if abs(self._lag_s(names)) > CLOCKS_DIFFER_NS / NS else 0.0

    def _stamped(self, names: Names, outcome: View | Failure) -> View | Failure:
        if isinstance(outcome, Failure):
            return outcome
        timed = {self.stretches[name].sweeps[0].offsets_s is not None for name in names}
        are_unlike = len(timed) > 1  # a camera's stamp is often that of its arrival
        in_doubt = are_unlike or abs(self._lag_s(names)) > SAME_LAG_S
        return replace(outcome, arrival_s=self.end_s, clocks_in_doubt=in_doubt)
