"""Other ways in which the walls of two clouds line up: turned by right angles, and slid along an axis.

Points are in the scene's axes, and in scales.
"""

from dataclasses import dataclass

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Points, kernel
from pcreg_ros.geometry.voxels import spread_indices

FACING_COSINE = 0.9  # 25 degrees, for noisy normals
BIN = 0.15  # a few times the noise of a face
REACH = 40.0  # either way: more than a cloud's usual width
BESIDE = 1.5  # how far apart across the axis two sparse samples of one face may be
MIN_VOTES = 3  # any two faces meet at some slide
MIN_PEAK = 0.3  # of the second highest, since scan lines that fall on each other inflate the first
PEAKS = 16  # a rack has three pallets to a bay
MIN_TURNED_VOTES = 0.6  # of the votes with no turn


@dataclass(frozen=True)
class Faces:
    """The samples that face each axis."""

    points: Floats  # (3, most, 3)
    sides: Floats  # (3, most): the sign of the normal along the axis, or 0 if that is unknown
    counts: Indices  # (3,)

    @classmethod
    def of(cls, points: Points, normals: Points, oriented: bool, most: int) -> "Faces":
        faces = cls(
            np.zeros((3, most, 3), np.float32), np.zeros((3, most), np.float32), np.zeros(3, np.int64)
        )
        for axis in range(3):
            facing = np.flatnonzero(np.abs(normals[:, axis]) > FACING_COSINE)
            chosen = facing[spread_indices(len(facing), most)]
            faces.counts[axis] = len(chosen)
            faces.points[axis, : len(chosen)] = points[chosen]
            if oriented:
                faces.sides[axis, : len(chosen)] = np.sign(normals[chosen, axis])
        return faces


def alignments(source: Faces, target: Faces, turns: Floats) -> tuple[Indices, Floats, Floats]:
    """For each: its turn, its shift after that turn, and its votes. The first turn must be the identity."""
    return _alignments(
        source.points, source.sides, source.counts, target.points, target.sides, target.counts, turns
    )


@kernel
def _alignments(
    points: Floats,
    sides: Floats,
    counts: Indices,
    target_points: Floats,
    target_sides: Floats,
    target_counts: Indices,
    turns: Floats,
) -> tuple[Indices, Floats, Floats]:
    most = len(turns) * 3 * PEAKS
    found_turns, found_shifts, found_votes = np.empty(most, np.int64), np.empty((most, 3)), np.empty(most)
    found, unturned_votes = 0, 0.0
    turned, turned_sides, turned_counts = np.empty_like(points), np.empty_like(sides), np.empty_like(counts)
    for turn in range(len(turns)):
        _turn_faces(points, sides, counts, turns[turn], turned, turned_sides, turned_counts)
        shift, placed_votes = np.zeros(3), 0.0
        # First each axis by itself, to place the turned cloud. Then only faces that lie opposite each other.
        for beside in (np.inf, BESIDE):
            for axis in np.argsort(-turned_counts):
                count, target_count = turned_counts[axis], target_counts[axis]
                slides, votes = _peaks(
                    turned[axis, :count],
                    turned_sides[axis, :count],
                    target_points[axis, :target_count],
                    target_sides[axis, :target_count],
                    shift,
                    axis,
                    beside,
                )
                if beside == BESIDE:
                    for peak in range(len(slides)):
                        found_turns[found], found_votes[found] = turn, votes[peak] / count
                        found_shifts[found] = shift
                        found_shifts[found, axis] += slides[peak]
                        found += 1
                if len(slides):
                    placed_votes += votes[0]
                    if turn > 0:
                        shift[axis] += slides[0]
            if turn == 0 and beside > BESIDE:
                unturned_votes = placed_votes
            if placed_votes < MIN_TURNED_VOTES * unturned_votes:
                break
    return found_turns[:found], found_shifts[:found], found_votes[:found]


@kernel
def _turn_faces(
    points: Floats,
    sides: Floats,
    counts: Indices,
    turn: Floats,
    turned: Floats,
    turned_sides: Floats,
    turned_counts: Indices,
) -> None:
    """A turn by right angles only swaps the axes and their signs."""
    for axis in range(3):
        for old in range(3):
            if turn[axis, old] == 0:
                continue
            turned_counts[axis] = counts[old]
            for i in range(counts[old]):
                turned_sides[axis, i] = turn[axis, old] * sides[old, i]
                x, y, z = points[old, i, 0], points[old, i, 1], points[old, i, 2]
                for row in range(3):
                    turned[axis, i, row] = turn[row, 0] * x + turn[row, 1] * y + turn[row, 2] * z


@kernel
def _peaks(
    points: Floats,
    sides: Floats,
    targets: Floats,
    target_sides: Floats,
    shift: Floats,
    axis: int,
    beside: float,
) -> tuple[Floats, Floats]:
    """A Hough transform over slides along one axis: the best slides and their votes, most first."""
    bins = int(2 * REACH / BIN) + 2
    votes, sums, last_voter = np.zeros(bins), np.zeros(bins), np.full(bins, -1)
    u, v = (axis + 1) % 3, (axis + 2) % 3
    for i in range(len(points)):
        along, across_u, across_v = (
            points[i, axis] + shift[axis],
            points[i, u] + shift[u],
            points[i, v] + shift[v],
        )
        for j in range(len(targets)):
            opposite = (targets[j, u] - across_u) ** 2 + (targets[j, v] - across_v) ** 2 < beside**2
            slide = targets[j, axis] - along
            if opposite and sides[i] * target_sides[j] >= 0 and abs(slide) < REACH:
                lower = int((slide + REACH) / BIN)
                for cell in (lower, lower + 1):  # bins overlap, so that no peak is split
                    if last_voter[cell] != i:
                        last_voter[cell] = i
                        votes[cell] += 1
                        sums[cell] += slide
    slides, heights = np.empty(PEAKS), np.empty(PEAKS)
    least, peaks = float(MIN_VOTES), 0
    while peaks < (PEAKS if beside == BESIDE else 1):
        cell = int(votes.argmax())
        if votes[cell] < least:
            break
        slides[peaks], heights[peaks] = sums[cell] / votes[cell], votes[cell]
        votes[max(cell - 2, 0) : cell + 3] = 0
        if peaks == 1:
            least = max(least, MIN_PEAK * heights[peaks])
        peaks += 1
    return slides[:peaks], heights[:peaks]
