"""Sweeps of several sensors in, their mountings out: every stop and every stretch of driving is a view."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert, pose_error, rigid
from pcreg_ros.motion.sweep import Sweep
from pcreg_ros.registration.cloud import Cloud
from pcreg_ros.registration.registrar import Registrar
from pcreg_ros.stream.calibration.failure import Failure
from pcreg_ros.stream.calibration.fusion import View
from pcreg_ros.stream.calibration.knocks import Knock, knock_between
from pcreg_ros.stream.calibration.parked import measure_parked
from pcreg_ros.stream.calibration.rig_graph import Names, RigGraph
from pcreg_ros.stream.calibration.rig_sensor import RigSensor
from pcreg_ros.stream.calibration.sensor_pair import Attempt, SensorPair
from pcreg_ros.stream.calibration.stops import Stop
from pcreg_ros.stream.calibration.stretches import Stretches
from pcreg_ros.stream.notices import Notice, StreamCode, log

GROWTH = 3  # a stop is measured again when it has this many times the sweeps
MAX_STOP_SWEEPS = 100  # more add nothing
WORTH_ANOTHER_LOOK = 1.3  # times the sweeps, when a stop ends
SHORT_STOPS, LONG_STOP_SWEEPS = 4, 10  # after so many, a placed pair takes only longer ones
STRETCH_S = 2.0
MIN_MOVES = 4  # in a stretch; fewer are a jump from one stop to another
LOOP_STRETCHES = 2  # for a pair that no sensor depends on
MAX_STRETCH_S, STRETCH_SWEEPS = 6.0, 5  # a stretch waits so long for a slow sensor to have so many
SAME_PLACE_M = 0.01  # no two sensors are this near, so such a drawing is a placeholder


class Calibrator:
    """The first sensor is the reference. An `eager` one measures a stop while it lasts, and not only after.

    `drawn` gives a rough T_target_source for two sensors' names, if one is known.
    """

    def __init__(
        self,
        registrar: Registrar,
        sensors: Sequence[str],
        drawn: Callable[[str, str], Transform | None],
        min_sweeps: int,
        *,
        eager: bool,
    ) -> None:
        self.registrar, self.min_sweeps = registrar, min_sweeps
        self._drawn, self._eager = drawn, eager
        self.reference = sensors[0]
        self.sensors = {name: RigSensor(name, registrar) for name in sensors}
        self.pairs: dict[Names, SensorPair] = {names: SensorPair() for names in combinations(sensors, 2)}
        self.knocks: list[Knock] = []
        self.clouds: dict[str, Cloud] = {}  # of one moment, to show the result by
        self._graph: RigGraph | None = None
        self._stretches: Stretches | None = None  # the last, which may confirm what the next finds
        self._stretch_start_s = self._now_s = -math.inf

    @property
    def graph(self) -> RigGraph:
        """A new object whenever a measurement has been made."""
        if self._graph is None:
            clear = {
                names: pair.fusion
                for names, pair in self.pairs.items()
                if pair.fusion and pair.fusion.is_clear
            }
            self._graph = RigGraph.of(self.reference, clear)
        return self._graph

    def add(self, name: str, sweep: Sweep, arrival_s: float) -> None:
        """In order of arrival, by one clock for all sensors."""
        sensor, self._now_s = self.sensors[name], arrival_s
        if not sweep.cloud.usable:
            sensor.unusable += 1
            return
        sensor.compare_with_last(sweep, arrival_s)
        self._check_for_frozen(sensor)
        if sensor.is_frozen:
            return
        if self._is_stretch_over():
            self._end_stretch()
        stayed = bool(sensor.stop and not sensor.stop.is_fixed and sensor.stop.extend(sweep.cloud, arrival_s))
        sensor.remember(sweep, arrival_s, moved=bool(sensor.stop) and not stayed)
        own_pairs = [names for names in self.pairs if name in names]
        if not (stayed and sensor.stop):
            self._measure_stops(own_pairs, ending=True)
            sensor.stop = Stop(sweep.cloud, arrival_s)
        elif sensor.stop.sweeps == max(self.min_sweeps, 2):
            self._check_for_knock(sensor, sensor.stop)
        self._measure_stops(own_pairs, ending=False)

    def add_fixed(self, name: str, cloud: Cloud) -> None:
        """A cloud that is no sweep of a stream: a map, or a file."""
        sensor = self.sensors[name]
        sensor.stop, sensor.sweeps = Stop.fixed(cloud), 1

    def finish(self) -> None:
        """Measure all that is left."""
        self._end_stretch()
        self._measure_stops(list(self.pairs), ending=True)

    def _measure_stops(self, chosen: list[Names], *, ending: bool) -> None:
        """A pair that fails is tried again if the others have meanwhile shown where it must be."""
        unplaced = [names for names in chosen if self._is_due(names, ending)]
        guided = set[Names]()
        while unplaced:
            for names in unplaced:
                if self._through_others(names) is not None:
                    guided.add(names)
                self._measure_stop(names)
            unplaced = [
                names
                for names in unplaced
                if self.pairs[names].failures_in_a_row
                and names not in guided
                and self._through_others(names) is not None
            ]

    def _stops(self, names: Names) -> tuple[Stop, Stop] | None:
        target, source = (self.sensors[name].stop for name in names)
        return (target, source) if target and source else None

    def _rig_moved_during(self, *stops: Stop) -> bool:
        """A sensor that sees only a bare road seems to stand still, so the others are asked too."""
        start_s, end_s = max(stop.start_s for stop in stops), min(stop.end_s for stop in stops)
        return any(sensor.kept_moving(start_s, end_s) for sensor in self.sensors.values())

    def _is_due(self, names: Names, ending: bool) -> bool:
        if (stops := self._stops(names)) is None:
            return False
        sweeps, attempt = _shared_sweeps(*stops), self.pairs[names].attempt
        # A rig that creeps makes many short stops, each of which would cost a search.
        is_known = self._through_others(names) is not None and self.pairs[names].stops >= SHORT_STOPS
        needed = max(self.min_sweeps, LONG_STOP_SWEEPS if is_known else 0)
        if sweeps < needed or self._rig_moved_during(*stops):
            return False
        if attempt is None or attempt.start_s != max(stop.start_s for stop in stops):
            return ending or self._eager
        if attempt.sweeps >= MAX_STOP_SWEEPS:
            return False
        return sweeps >= (WORTH_ANOTHER_LOOK if ending else GROWTH) * attempt.sweeps

    def _measure_stop(self, names: Names) -> None:
        stops, pair = self._stops(names), self.pairs[names]
        assert stops
        (target, source), start_s = stops, max(stop.start_s for stop in stops)
        sweeps = _shared_sweeps(target, source)
        earlier = pair.attempt.view if pair.attempt and pair.attempt.start_s == start_s else None
        outcome = measure_parked(self.registrar, source.cloud, target.cloud, self._rough(names))
        if isinstance(outcome, View):
            end_s = min(target.end_s, source.end_s, self._now_s)
            outcome = replace(outcome, sweeps=int(sweeps) if sweeps < math.inf else 1, arrival_s=end_s)
        pair.stops += pair.attempt is None or pair.attempt.start_s != start_s
        pair.attempt = Attempt(start_s, sweeps, outcome if isinstance(outcome, View) else earlier)
        self._record(names, outcome, earlier)
        if self.reference in names and (isinstance(outcome, View) or not pair.views):
            self.clouds |= {name: sensor.stop.cloud for name, sensor in self.sensors.items() if sensor.stop}

    def _is_stretch_over(self) -> bool:
        is_short = any(0 < sensor.stretch_sweeps < STRETCH_SWEEPS for sensor in self.sensors.values())
        return self._now_s - self._stretch_start_s > (MAX_STRETCH_S if is_short else STRETCH_S)

    def _end_stretch(self) -> None:
        moving = any(sensor.moves >= MIN_MOVES for sensor in self.sensors.values())
        lags_s = {name: sensor.lag_s for name, sensor in self.sensors.items()}
        taken = {name: sensor.take_stretch() for name, sensor in self.sensors.items()}
        stretches, self._stretch_start_s = Stretches(self.registrar, taken, lags_s, self._now_s), self._now_s
        driven = [names for names in self.pairs if moving and all(taken[name].sweeps for name in names)]
        driven = [names for names in driven if not self.pairs[names].is_skewed]
        for names in driven:
            self._measure_stretch(names, stretches)
        for names in driven:
            pair, placed = self.pairs[names], [name in self.graph.poses for name in names]
            if pair.failures_in_a_row and (self._is_on_a_route(names) or sum(placed) == 1):
                self._record(names, stretches.search_maps(names, pair.driven_mean, self._rough(names)))
        for names in driven:
            start = self.pairs[names].driven_mean
            if start and start.needs_second_view and len(self.pairs[names].views) == 1 and self._stretches:
                self._record(names, self._stretches.follow(names, start))
        self._stretches = stretches if driven else None
        if driven and all(view.is_driven for pair in self.pairs.values() for view in pair.views):
            self.clouds |= stretches.clouds(self.reference, self.graph)

    def _is_on_a_route(self, names: Names) -> bool:
        return any(frozenset(names) in route.pairs for route in self.graph.routes.values())

    def _measure_stretch(self, names: Names, stretches: Stretches) -> None:
        pair, T_through_others = self.pairs[names], self._through_others(names)
        only_closes_a_loop = T_through_others is not None and not self._is_on_a_route(names)
        if only_closes_a_loop and pair.stretches >= LOOP_STRETCHES:
            return
        pair.stretches += 1
        start = pair.driven_mean
        if start is None and only_closes_a_loop:
            start = self.graph.between(*names)
        outcome = stretches.follow(names, start) if start else None
        if outcome is None or (
            isinstance(outcome, Failure) and not (only_closes_a_loop and pair.stretches > 1)
        ):
            outcome = stretches.search_sweeps(names, pair.driven_mean, self._rough(names))
        self._record(names, outcome)

    def _rough(self, names: Names) -> list[Transform]:
        """The best first."""
        fusion, T_drawn = self.pairs[names].fusion, self._drawn(*names)
        if T_drawn is not None and pose_error(T_drawn, rigid())[1] < SAME_PLACE_M:
            T_drawn = None
        known = self._through_others(names), T_drawn, fusion.mean.T_target_source if fusion else None
        return [T for T in known if T is not None]

    def _through_others(self, names: Names) -> Transform | None:
        target, source = (self.graph.poses.get(name) for name in names)
        return invert(target.T) @ source.T if target and source else None

    def _record(self, names: Names, outcome: View | Failure, instead_of: View | None = None) -> None:
        pair, self._graph = self.pairs[names], None
        before = pair.fusion
        since_s = pair.add(outcome, instead_of)
        if since_s is not None and before and isinstance(outcome, View):
            self._knocked(
                Knock(names, since_s, *pose_error(outcome.T_target_source, before.mean.T_target_source))
            )

    def _check_for_knock(self, sensor: RigSensor, stop: Stop) -> None:
        if self._rig_moved_during(stop):
            return
        earlier, sensor.last_long_stop = sensor.last_long_stop, stop
        others = [other.stop for other in self.sensors.values() if other.stop and other is not sensor]
        if earlier and (knock := knock_between(self.registrar, sensor.name, earlier, stop, others)):
            self._knocked(knock)

    def _check_for_frozen(self, sensor: RigSensor) -> None:
        """A driver that hangs may go on sending its last cloud, whatever the rig does."""
        since_s = sensor.repeats_since_s
        if since_s is None or sensor.is_frozen:
            return
        recent_s = max(since_s, self._now_s - STRETCH_S / 2)
        if any(other.kept_moving(recent_s, self._now_s) for other in self.sensors.values()):
            sensor.is_frozen, sensor.stop, sensor.last_long_stop = True, None, None

    def _knocked(self, knock: Knock) -> None:
        self.knocks.append(knock)
        log.warning(Notice(StreamCode.KNOCKED, f"{knock}; calibrating it anew", str(len(self.knocks))))
        self._graph = None
        for names, pair in self.pairs.items():
            if set(names) & set(knock.sensors):
                pair.forget_before(knock.arrival_s)


def _shared_sweeps(a: Stop, b: Stop) -> float:
    return min(a.sweeps_during(b), b.sweeps_during(a))
