"""The poses that could be mistaken for the leader: the same walls, slid along the scene or turned about."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcreg_ros.geometry.arrays import Floats, Points, Transform
from pcreg_ros.geometry.transforms import apply
from pcreg_ros.geometry.voxels import thin
from pcreg_ros.registration.hypotheses import SAME_POSE, Hypotheses, Hypothesis, Seed
from pcreg_ros.registration.icp import FROM_SLIDE
from pcreg_ros.registration.pair import Pair
from pcreg_ros.registration.verify.shifts import ground_shifts
from pcreg_ros.registration.verify.sight import VIOLATION, sight_gaps
from pcreg_ros.registration.verify.slides import Faces, alignments

_RIGHT_ANGLES = Rotation.create_group("O")
TURNS = _RIGHT_ANGLES.as_matrix()[np.argsort(_RIGHT_ANGLES.magnitude())].round()  # the identity first
AXIS_SAMPLES = 150
PARALLEL_COSINE = 0.97  # 14 degrees either way, as is the next
ACROSS_COSINE = 0.2
MIN_BOXY_SHARE = 0.3  # of the samples face an axis; in a rounder scene no turn lines up
SOURCE_FACES, TARGET_FACES = 56, 170  # for each axis; every turn costs their product
MIN_GROUND_SHARE = 0.1  # of the surface; a smaller main plane is no ground
SOURCE_VOTERS, TARGET_VOTERS = 120, 1200  # several to a tree in an orchard
SCREENINGS = (64, 800)  # probes of each cloud: most rivals fall to the first few
MAX_VIOLATION_RATIO = 3.0  # a rival that is contradicted this much more than the leader has lost
VIOLATION_SLACK = 0.015  # for a rival that ICP has not yet settled
OVERLAP_SAMPLES = 64
OVERLAP_REACH = 0.6  # in scales
MIN_OVERLAP_RATIO = 0.45  # to the leader's, whose scan lines may lie on each other
MAX_SCREENED = 24
MAX_RIVALS = 12  # each costs a short ICP
FIRM_SAMPLES = 6  # that resist the weakest motion
PUSH = 1.6  # in scales: beyond the reach of ICP


def rivals(pair: Pair, leader: Hypothesis, hypotheses: Hypotheses) -> list[Seed]:
    """The likeliest of those that are not yet hypotheses."""
    T, stiffness = leader.T_settled, leader.evidence.stiffness
    known, poses = [hypothesis.T_settled for hypothesis in hypotheses.scored], list[Transform]()
    for T_rival in _screened(pair, T, np.concatenate([_shifted(pair, T), _lined_up(pair, T)])):
        if len(poses) == MAX_RIVALS:
            break
        if pair.distances(T_rival, known + poses).min() >= SAME_POSE:
            poses.append(T_rival)
    if stiffness.shares[0] * stiffness.samples < FIRM_SAMPLES:  # it may come to rest nearby just as well
        poses += [stiffness.pushed(T, push * pair.scale_m * stiffness.motions[0]) for push in (-PUSH, PUSH)]
    return [Seed(T_rival, leader.method, FROM_SLIDE) for T_rival in poses]


def _screened(pair: Pair, T_leader: Transform, others: Floats) -> Floats:
    """Those that stand a chance against the leader: by turns the cleanest and the closest fitting."""
    poses = np.concatenate([T_leader[None], others])
    for probes in SCREENINGS:
        violating, confirmed = _sight_counts(pair, poses, probes)
        rates = (violating + 1) / (confirmed + 5)  # with no violations, more confirmed ones rank first
        least_rates = (violating + 1 - 1.5 * np.sqrt(violating)) / (confirmed + 5)  # few probes, much chance
        survivors = least_rates <= MAX_VIOLATION_RATIO * rates[0] + VIOLATION_SLACK
        poses, rates, confirmed = poses[survivors], rates[survivors], confirmed[survivors]
    order = 1 + np.argsort(rates[1:], kind="stable")
    shortlisted = (np.arange(len(order)) < MAX_SCREENED) | (
        order <= MAX_SCREENED
    )  # the best voted come first
    cleanest = np.append(0, order[shortlisted])
    distances = _sample_distances(pair, poses[cleanest])
    overlaps = (distances < OVERLAP_REACH).mean(1)
    overlapping = overlaps >= MIN_OVERLAP_RATIO * overlaps[0]
    overlapping |= (
        confirmed[cleanest] > MIN_OVERLAP_RATIO * confirmed[0]
    )  # far surfaces are too sparse to touch
    cleanest, distances = cleanest[overlapping], distances[overlapping]
    closest = cleanest[np.argsort(distances.mean(1), kind="stable")]
    ranked: Floats = poses[np.column_stack([cleanest, closest]).ravel()]
    return ranked


def _lined_up(pair: Pair, T: Transform) -> Floats:
    """Poses (N, 4, 4) at which the faces across one axis of the scene meet, the most votes first."""
    source, target = (cloud.samples(pair.scale_m) for cloud in pair.clouds)
    # Each cloud's own axes would differ by the leader's error, so both use the target's.
    axes = scene_axes(target.normals)
    oriented = all(cloud.viewpoint for cloud in pair.clouds)
    to_axes = (axes / pair.scale_m).astype(np.float32)
    target_normals = target.normals @ axes.T
    source_faces = Faces.of(
        apply(T, source.points) @ to_axes.T, source.normals @ (axes @ T[:3, :3]).T, oriented, SOURCE_FACES
    )
    target_faces = Faces.of(target.points @ to_axes.T, target_normals, oriented, TARGET_FACES)
    boxy = np.mean(np.abs(target_normals).max(1) > PARALLEL_COSINE) >= MIN_BOXY_SHARE
    turns, shifts, votes = alignments(source_faces, target_faces, TURNS if boxy else TURNS[:1])
    # What repeats one way repeats the other way too, even where too few faces show it.
    slid = np.flatnonzero(turns == 0)
    turns, shifts = np.append(turns, turns[slid]), np.vstack([shifts, -shifts[slid]])
    votes = np.append(votes, np.zeros(len(slid)))
    moves = np.tile(np.eye(4), (len(turns), 1, 1))
    moves[:, :3, :3], moves[:, :3, 3] = axes.T @ TURNS[turns] @ axes, pair.scale_m * shifts @ axes
    poses: Floats = moves[np.argsort(-votes, kind="stable")] @ T
    return poses


def _shifted(pair: Pair, T: Transform) -> Floats:
    """Poses at which other trees, poles or pillars meet. They have no faces to slide."""
    source, target = pair.support
    ground = pair.target.samples(pair.scale_m)
    if ground.weights[ground.on_main_plane].sum() < MIN_GROUND_SHARE:
        return np.zeros((0, 4, 4))
    axes = scene_axes(ground.normals[ground.on_main_plane])
    to_axes = (axes / pair.scale_m).astype(np.float32)
    voters = apply(T, thin(source.points[~source.on_main_plane], SOURCE_VOTERS))
    shifts = ground_shifts(
        voters @ to_axes.T, thin(target.points[~target.on_main_plane], TARGET_VOTERS) @ to_axes.T
    )
    poses = np.tile(T, (len(shifts), 1, 1))
    poses[:, :3, 3] += pair.scale_m * shifts @ axes
    return poses


def scene_axes(normals: Points) -> Floats:
    """Rows: the commonest normal, the commonest at right angles to that, and the third."""
    first = _commonest(normals)
    across = normals[np.abs(normals @ first) < ACROSS_COSINE]
    second = _commonest(across) if len(across) else np.eye(3)[np.abs(first).argmin()]
    second = second - first * (first @ second)
    second /= np.linalg.norm(second)
    return np.stack([first, second, np.cross(first, second)])


def _commonest(normals: Points) -> Floats:
    """Mean shift in a narrowing cone, since a turn about an axis doubles that axis's error."""
    some = thin(normals, AXIS_SAMPLES)
    direction: Floats = some[(np.abs(some @ some.T) > PARALLEL_COSINE).sum(1).argmax()].astype(float)
    for cosine in (PARALLEL_COSINE, 0.995, 0.999):
        cosines = normals @ direction
        alike = np.abs(cosines) > cosine
        direction = direction + cosines[alike] @ normals[alike]
        direction /= np.linalg.norm(direction)
    return direction


def _sight_counts(pair: Pair, poses: Floats, probes: int) -> tuple[Floats, Floats]:
    """For each pose, the probes that violate free space and those that are confirmed."""
    source, target = (thin(cloud.samples(pair.scale_m).probes, probes) for cloud in pair.clouds)
    forward = sight_gaps(pair.target, poses, source, pair.scale_m)
    backward = sight_gaps(pair.source, np.linalg.inv(poses), target, pair.scale_m)
    gaps = np.hstack([forward, backward])
    return np.count_nonzero(gaps > VIOLATION, 1), np.count_nonzero(np.abs(gaps) < VIOLATION, 1)


def _sample_distances(pair: Pair, poses: Floats) -> Floats:
    """(poses, samples): from the smaller cloud to the other, in scales, up to just over OVERLAP_REACH."""
    small, large = pair.clouds
    if not pair.source_is_smaller:
        small, large, poses = large, small, np.linalg.inv(poses)
    points = thin(small.samples(pair.scale_m).points, OVERLAP_SAMPLES)
    moved = points @ poses[:, :3, :3].transpose(0, 2, 1) + poses[:, None, :3, 3]
    tree = large.surfaces(pair.scale_m).support.tree
    _, distances_m = tree.query(moved.reshape(-1, 3), 1, 1.01 * OVERLAP_REACH * pair.scale_m)
    return distances_m.reshape(len(poses), -1) / pair.scale_m
