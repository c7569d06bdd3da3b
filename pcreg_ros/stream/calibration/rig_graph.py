"""Every sensor in the reference's frame, from the pairs that were measured."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Transform
from pcreg_ros.geometry.transforms import invert, pose_error
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.motion import pose_graph
from pcreg_ros.motion.pose_graph import Constraint
from pcreg_ros.stream.calibration.fusion import REAL_BIAS, Fusion, View

CLEAR_LOG_ODDS = 2.0  # by which the other pairs of a lone loop must be surer than the one that is dropped

Names = tuple[str, str]  # the target, and the source


@dataclass(frozen=True)
class Route:
    """From the reference to a sensor."""

    sensors: tuple[str, ...]
    T_reference_sensor: Transform
    clock_offset_s: float | None = 0.0  # None if some pair on the way has not measured it

    @property
    def pairs(self) -> set[frozenset[str]]:
        return {frozenset(self.sensors[at : at + 2]) for at in range(len(self.sensors) - 1)}


@dataclass(frozen=True)
class Loop:
    sensors: tuple[str, ...]
    closure_deg: float
    closure_m: float


@dataclass(frozen=True)
class RigGraph:
    poses: dict[str, UncertainPose]  # of those that are linked to the reference
    routes: dict[str, Route]
    loops: list[Loop]
    outvoted: list[Names]
    disputed: dict[str, Names]  # sensors that rest on a pair which another contradicts, and that other

    @classmethod
    def of(cls, reference: str, pairs: Mapping[Names, Fusion]) -> "RigGraph":
        routes = _routes(reference, pairs)
        linked = {names: fusion for names, fusion in pairs.items() if names[0] in routes}
        outvoted = _outvoted(routes, linked)
        kept = {names: fusion for names, fusion in linked.items() if names not in outvoted}
        routes = _routes(reference, kept)
        constraints = [_constraint(list(routes), names, fusion.mean.pose) for names, fusion in kept.items()]
        poses = pose_graph.solve(
            np.stack([route.T_reference_sensor for route in routes.values()]), constraints
        ).poses
        uncertain = map(UncertainPose, poses, pose_graph.covariances(poses, constraints))
        disputed = {
            sensor: names for names in outvoted for sensor in _disputed(reference, kept, names, pairs[names])
        }
        return cls(
            dict(zip(routes, uncertain, strict=True)), routes, _loops(routes, linked), outvoted, disputed
        )

    def between(self, target: str, source: str) -> View:
        """What the graph says of two sensors that it has placed."""
        view = View.parked(self.poses[target].inverse() @ self.poses[source])
        target_s, source_s = (self.routes[name].clock_offset_s for name in (target, source))
        if target_s is None or source_s is None:
            return view
        return replace(view, clock_offset_s=source_s - target_s, is_driven=True)


def _constraint(sensors: list[str], names: Names, pose: UncertainPose) -> Constraint:
    return Constraint(sensors.index(names[0]), sensors.index(names[1]), pose, doubtful=False)


def _routes(reference: str, pairs: Mapping[Names, Fusion]) -> dict[str, Route]:
    """A spanning tree: through the fewest sensors, and then by the surest pair."""
    routes = {reference: Route((reference,), np.eye(4))}

    def cost(names: Names) -> tuple[int, float]:
        near = routes.get(names[0]) or routes[names[1]]
        return len(near.sensors), -pairs[names].mean.log_odds

    while reaching := [names for names in pairs if (names[0] in routes) != (names[1] in routes)]:
        target, source = min(reaching, key=cost)
        fusion = pairs[target, source]
        near, far, T, offset_s = target, source, fusion.mean.T_target_source, fusion.mean.clock_offset_s
        if source in routes:
            near, far, T, offset_s = source, target, invert(T), -offset_s
        before = routes[near]
        total_s = None
        if fusion.offset_is_measured and before.clock_offset_s is not None:
            total_s = before.clock_offset_s + offset_s
        routes[far] = Route((*before.sensors, far), before.T_reference_sensor @ T, total_s)
    return routes


def _outvoted(routes: dict[str, Route], pairs: Mapping[Names, Fusion]) -> list[Names]:
    """The fewest and least sure pairs without which all loops close."""
    kept, outvoted = dict(pairs), []
    while (worst := _misfit(routes, kept)) > pose_graph.LAST_WIDTH:
        without = {names: {other: kept[other] for other in kept if other != names} for names in kept}
        spare = [names for names in kept if len(_routes(next(iter(routes)), without[names])) == len(routes)]
        misfits = {names: _misfit(routes, without[names]) for names in spare}
        enough = max(pose_graph.LAST_WIDTH, min(misfits.values(), default=worst))
        dropped = min(
            (names for names in spare if misfits[names] <= enough),
            key=lambda names: kept[names].mean.log_odds,
        )
        outvoted.append(dropped)
        kept = without[dropped]
    return outvoted


def _misfit(routes: dict[str, Route], pairs: Mapping[Names, Fusion]) -> float:
    """The chi-square of the best compromise, allowing for what real sensors get wrong."""
    sensors = list(routes)
    first = _routes(sensors[0], pairs)
    links = [
        _constraint(sensors, names, fusion.mean.pose.widened(REAL_BIAS)) for names, fusion in pairs.items()
    ]
    errors = pose_graph.solve(
        np.stack([first[sensor].T_reference_sensor for sensor in sensors]), links
    ).errors
    return sum(
        float(error @ np.linalg.solve(link.T_a_b.covariance, error))
        for link, error in zip(links, errors, strict=True)
    )


def _disputed(reference: str, kept: Mapping[Names, Fusion], dropped: Names, fusion: Fusion) -> set[str]:
    """A lone loop has no majority: any pair in it that is no surer may be the wrong one."""
    disputed, everyone = set[str](), _routes(reference, kept).keys()
    for names, other in kept.items():
        if other.mean.log_odds < fusion.mean.log_odds + CLEAR_LOG_ODDS:
            rest = {these: one for these, one in kept.items() if these != names}
            beyond = everyone - _routes(reference, rest).keys()
            if (dropped[0] in beyond) != (dropped[1] in beyond):
                disputed |= beyond
    return disputed


def _loops(routes: dict[str, Route], pairs: Mapping[Names, Fusion]) -> list[Loop]:
    """One for each pair that the routes do not use."""
    used, loops = set().union(*(route.pairs for route in routes.values())), []
    for (target, source), fusion in pairs.items():
        if frozenset((target, source)) not in used:
            there, back = routes[target], routes[source]
            shared = sum(sensor in back.sensors for sensor in there.sensors)
            around = (*there.sensors[shared - 1 :], *back.sensors[: shared - 1 : -1])
            closure = pose_error(
                there.T_reference_sensor @ fusion.mean.T_target_source, back.T_reference_sensor
            )
            loops.append(Loop(around, *closure))
    return loops
