"""What a calibration says of each sensor: its pose or why there is none, and what to know about it."""

from dataclasses import dataclass, replace

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Transform
from pcreg_ros.geometry.transforms import invert, pose_error
from pcreg_ros.geometry.uncertain import UncertainPose
from pcreg_ros.registration.result import UNKNOWN_VARIANCE
from pcreg_ros.registration.verify.verdict import describe_motions
from pcreg_ros.stream.calibration.calibrator import Calibrator
from pcreg_ros.stream.calibration.failure import DRIVE, PARK_ELSEWHERE
from pcreg_ros.stream.calibration.fusion import Fusion
from pcreg_ros.stream.calibration.rig_graph import Names
from pcreg_ros.stream.notices import Notice, StreamCode

MAX_DEVIATION_M, MAX_DEVIATION_DEG = 0.1, 0.5  # a third of what counts as a wrong pose
UPDATE_DEG, UPDATE_M = 0.02, 0.002  # less is not worth a new file
CHANGE_SPEED = "speed up and slow down, or stop once"


@dataclass(frozen=True)
class Mounting:
    state: Notice
    pose: UncertainPose | None = None  # in the reference's frame: if it is not accepted, the best estimate
    sweeps: int = 0
    through: tuple[str, ...] = ()  # the sensors between it and the reference
    clock_offset_s: float | None = None  # to add to its stamps, if that was measured
    notes: tuple[str, ...] = ()

    @property
    def accepted(self) -> bool:
        return self.state.code is StreamCode.SETTLED


def is_worth_an_update(T: Transform, T_published: Transform | None) -> bool:
    if T_published is None:
        return True
    turn_deg, shift_m = pose_error(T, T_published)
    return turn_deg > UPDATE_DEG or shift_m > UPDATE_M


def mounting_of(calibrator: Calibrator, name: str) -> Mounting:
    mounting = _linked(calibrator, name) if name in calibrator.graph.poses else _unlinked(calibrator, name)
    knocks = [
        knock for knock in calibrator.knocks if name in knock.sensors or calibrator.reference in knock.sensors
    ]
    if not knocks:
        return mounting
    if mounting.accepted:
        return replace(mounting, notes=(*mounting.notes, f"{knocks[-1]}; this is the mounting after that"))
    return replace(
        mounting, state=Notice(StreamCode.KNOCKED, f"starting again: {knocks[-1]}; {mounting.state}")
    )


def _linked(calibrator: Calibrator, name: str) -> Mounting:
    graph = calibrator.graph
    pose, route = graph.poses[name], graph.routes[name]
    fusions = {
        names: pair.fusion
        for names, pair in calibrator.pairs.items()
        if pair.fusion and frozenset(names) in route.pairs
    }
    sweeps = min(fusion.mean.sweeps for fusion in fusions.values())
    notes = [note for names, fusion in fusions.items() for note in _notes(names, fusion)]
    notes += [
        f"its pair with {_other(names, name)} was outvoted" for names in graph.outvoted if name in names
    ]
    state = Notice(StreamCode.SETTLED, f"settled on {sweeps} pairs")
    if cause := _doubt(calibrator, name, list(fusions.values())):
        state = Notice(StreamCode.SETTLING, cause)
    return Mounting(
        state, pose, sweeps, route.sensors[1:-1], route.clock_offset_s, tuple(dict.fromkeys(notes))
    )


def _doubt(calibrator: Calibrator, name: str, fusions: list[Fusion]) -> str:
    if names := calibrator.graph.disputed.get(name):
        cause = f"the pair of {names[0]} and {names[1]} contradicts it, and neither is surer"
        return f"disputed: {cause}; record at a second place"
    covariance = calibrator.graph.poses[name].covariance
    (shift_m, shift), (turn_rad, turn) = _widest(covariance[:3, :3]), _widest(covariance[3:, 3:])
    if shift_m > MAX_DEVIATION_M:
        unsure = (
            f"{describe_motions(np.append(shift, np.zeros(3))[None])} is unsure by {1e3 * shift_m:.0f} mm"
        )
    elif np.degrees(turn_rad) > MAX_DEVIATION_DEG:
        motion = describe_motions(np.append(np.zeros(3), turn)[None])
        unsure = f"{motion} is unsure by {np.degrees(turn_rad):.1f} deg"
    else:
        return ""
    if any(not (fusion.is_parked or fusion.offset_is_measured) for fusion in fusions):
        return f"undetermined: {unsure}, since at one speed it looks like a clock offset; {CHANGE_SPEED}"
    return (
        f"undetermined: {unsure}; {PARK_ELSEWHERE if all(fusion.is_parked for fusion in fusions) else DRIVE}"
    )


def _widest(covariance: Floats) -> tuple[float, Floats]:
    variances, directions = np.linalg.eigh(covariance)
    return float(np.sqrt(variances[-1])), directions[:, -1]


def _notes(names: Names, fusion: Fusion) -> list[str]:
    notes = []
    if fusion.agreeing < fusion.views:
        notes.append(
            f"{fusion.views - fusion.agreeing} of {fusion.views} views of {names[0]} and {names[1]} disagreed"
        )
    if fusion.is_parked:
        return notes
    if not fusion.offset_is_measured:
        drift_m_s = fusion.mean.drift_m_s
        direction = describe_motions(np.append(drift_m_s, np.zeros(3))[None])
        notes.append(
            f"the clocks are taken to agree, since the motion was too even to tell: each millisecond between "
            f"them means {np.linalg.norm(drift_m_s):.0f} mm of {direction}; {CHANGE_SPEED} to measure it"
        )
    return notes


def _unlinked(calibrator: Calibrator, name: str) -> Mounting:
    poses = calibrator.graph.poses
    pairs = {
        names: pair
        for names, pair in calibrator.pairs.items()
        if name in names and _other(names, name) in poses
    }
    fusions = {names: pair.fusion for names, pair in pairs.items() if pair.fusion}
    failures = {names: pair.failure for names, pair in pairs.items() if pair.failure}
    if fusions:
        names = max(fusions, key=lambda names: fusions[names].mean.log_odds)
        fusion, T = fusions[names], fusions[names].mean.T_target_source
        cause = f"only {fusion.agreeing} of {fusion.views} views agree; check that it is bolted tight"
        if fusion.newest_differs:
            cause = (
                "the newest view differs from the earlier ones, as after a knock; tighten it, and record on"
            )
        elif fusion.agreeing == fusion.views:
            cause = f"one stretch of driving gave a pose, and a second must confirm it; {DRIVE}"
        state = Notice(StreamCode.SETTLING, f"settling: {cause}")
    elif failures and not calibrator.sensors[name].is_frozen:
        names = max(failures, key=lambda names: failures[names].confidence)
        state = Notice(
            StreamCode.WAITING_FOR_ACCEPTED_PAIR, f"against {_other(names, name)}, {failures[names]}"
        )
        if (estimate := failures[names].T_target_source) is None:
            return Mounting(state)
        T = estimate
    else:
        return Mounting(_waiting(calibrator, name))
    T_reference_sensor = poses[_other(names, name)].T @ (T if names[1] == name else invert(T))
    return Mounting(state, UncertainPose(T_reference_sensor, UNKNOWN_VARIANCE * np.eye(6)))


def _waiting(calibrator: Calibrator, name: str) -> Notice:
    sensors = [calibrator.sensors[name], calibrator.sensors[calibrator.reference]]
    for sensor in sensors:
        if sensor.is_frozen:
            text = f"{sensor.name} sends the same cloud again while the rig moves; restart its driver"
            return Notice(StreamCode.WAITING_FOR_ACCEPTED_PAIR, text)
        if sensor.unusable and not sensor.sweeps:
            text = f"{sensor.name}'s clouds have too few valid points; check the driver, and any crop"
            return Notice(StreamCode.WAITING_FOR_ACCEPTED_PAIR, text)
    for sensor in sensors:
        if not sensor.sweeps:
            return Notice(StreamCode.WAITING_FOR_FIRST_PAIR, f"no cloud has come from {sensor.name}")
    streams = [sensor for sensor in sensors if sensor.stop and not sensor.stop.is_fixed]
    if any(sensor.sweeps < 2 for sensor in streams):
        return Notice(StreamCode.WAITING_FOR_SECOND_SCAN, "a second scan must show whether the rig is still")
    if any(sensor.stop and sensor.stop.sweeps < 2 for sensor in streams):
        remedy = "stand still, or drive on for two seconds" if len(streams) > 1 else "stand still"
        return Notice(StreamCode.RIG_MOVING, f"the rig moves, and nothing has been measured yet; {remedy}")
    text = f"settling: both sensors must stand still at one time for {calibrator.min_sweeps} sweeps"
    return Notice(StreamCode.SETTLING, text)


def _other(names: Names, name: str) -> str:
    return names[0] if names[1] == name else names[1]
