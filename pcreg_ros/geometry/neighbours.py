"""Nearest neighbours in three dimensions, and farthest-point sampling."""

import numpy as np

from pcreg_ros.geometry.arrays import Floats, Indices, Mask, Points, kernel

LEAF_SIZE = 24  # a few vector registers' worth
MAX_DEPTH = 512  # above what splitting float32 coordinates at their mean can reach


class KdTree:
    """A float32 k-d tree. docs/architecture.md says why it is not scipy's."""

    def __init__(self, points: Points) -> None:
        self._arrays = _build(np.array(points.T, np.float32, order="C"))

    def query(self, points: Points, k: int = 1, within_m: float = np.inf) -> tuple[Indices, Floats]:
        """Indices and distances (N, k), nearest first. A missing neighbour is -1, at `within_m`."""
        return _query(*self._arrays, np.ascontiguousarray(points, np.float32), k, float(within_m))

    def nearest(self, points: Points, within_m: float = np.inf) -> Indices:
        return self.query(points, 1, within_m)[0][:, 0]


@kernel
def _build(xyz: Floats) -> tuple[Floats, Indices, Indices, Floats]:
    """Sort (3, N) coordinates into leaves. A node is (start, end, axis, first child or 0)."""
    order = np.arange(xyz.shape[1]).astype(np.int32)
    nodes = np.empty((2 * len(order) + 1, 4), np.int32)
    splits = np.empty(len(nodes), np.float32)
    nodes[0, 0], nodes[0, 1] = 0, len(order)
    node, count = -1, 1
    while node + 1 < count:
        node += 1
        start, end = nodes[node, 0], nodes[node, 1]
        nodes[node, 3] = 0
        if end - start <= LEAF_SIZE:
            continue
        widest, axis, split = np.float64(-1), 0, np.float32(0)
        for candidate in range(3):
            values = xyz[candidate][start:end]
            total = squares = np.float64(0)
            for i in range(len(values)):
                value = np.float64(values[i])
                total += value
                squares += value * value
            spread = squares - total * total / len(values)
            if spread > widest:
                widest, axis, split = spread, candidate, np.float32(total / len(values))
        middle = np.uint32(start)
        for j in range(np.uint32(start), np.uint32(end)):  # swapping always avoids a branch
            below = xyz[axis, j] < split
            for row in range(3):
                xyz[row, j], xyz[row, middle] = xyz[row, middle], xyz[row, j]
            order[j], order[middle] = order[middle], order[j]
            middle = np.uint32(middle + 1 if below else middle)
        if start < middle < end:
            nodes[node, 2], nodes[node, 3], splits[node] = axis, count, split
            nodes[count, 0], nodes[count, 1] = start, middle
            nodes[count + 1, 0], nodes[count + 1, 1] = middle, end
            count += 2
    return xyz, order, nodes[:count], splits[:count]


@kernel
def _query(
    xyz: Floats,
    order: Indices,
    nodes: Indices,
    splits: Floats,
    points: Points,
    k: int,
    within_m: float,
) -> tuple[Indices, Floats]:
    # Non-negative floats order as their bits do. So a squared distance above an index is one integer,
    # and a sorted list of those takes a new one with minima and maxima alone, without a branch.
    square = np.full(1, within_m * within_m, np.float32)
    square_bits = square.view(np.int32)
    nobody = (int(square_bits[0]) << 32) | 0xFFFFFFFF
    keys = np.full((len(points), k), nobody, np.int64)
    pending, pending_square = np.empty(MAX_DEPTH, np.uint32), np.empty(MAX_DEPTH, np.float32)
    pending_bits = pending_square.view(np.int32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        worst = nobody
        pending[0], pending_square[0], depth = 0, 0, 1
        while depth:
            depth -= 1
            node, bound = pending[depth], pending_square[depth]
            if pending_bits[depth] >= worst >> 32:
                continue
            while nodes[node, 3]:
                gap = points[i, np.uint32(nodes[node, 2])] - splits[node]
                lower, upper = nodes[node, 3], nodes[node, 3] + 1
                pending[depth] = upper if gap < 0 else lower
                pending_square[depth] = max(bound, gap * gap)
                depth += 1
                node = np.uint32(lower if gap < 0 else upper)
            for j in range(np.uint32(nodes[node, 0]), np.uint32(nodes[node, 1])):
                square[0] = (xyz[0, j] - x) ** 2 + (xyz[1, j] - y) ** 2 + (xyz[2, j] - z) ** 2
                key = (int(square_bits[0]) << 32) | int(order[j])
                if k == 1:
                    worst = min(worst, key)
                elif key < worst:
                    for slot in range(k):
                        worst, key = min(keys[i, slot], key), max(keys[i, slot], key)
                        keys[i, slot] = worst
        keys[i, k - 1] = worst
    return keys.astype(np.int32), np.sqrt((keys >> 32).astype(np.int32).view(np.float32))


def farthest_points(points: Points, count: int, eligible: Mask) -> tuple[Indices, Floats]:
    """`count` indices, every prefix of which is evenly spread, and each one's gap to those before.

    Once the eligible points run out, the gap is 0.
    """
    gaps = np.where(eligible, np.inf, 0).astype(np.float32)
    return _farthest(np.array(points.T, np.float32, order="C"), count, gaps)


@kernel
def _farthest(xyz: Floats, count: int, squares: Floats) -> tuple[Indices, Floats]:
    chosen, gaps = np.empty(count, np.int32), np.empty(count, np.float32)
    # As above. A maximum of 32-bit integers vectorises, so the value is found first and then its place.
    bits = squares.view(np.int32)
    xs, ys, zs = xyz[0], xyz[1], xyz[2]
    for step in range(count):
        widest = best = np.int32(0)
        for i in range(len(bits)):
            widest = max(widest, bits[i])
        for i in range(len(bits)):
            best = max(best, np.int32(i) if bits[i] == widest else np.int32(0))
        chosen[step], gaps[step] = best, np.sqrt(squares[best])
        x, y, z = xs[best], ys[best], zs[best]
        for i in range(len(squares)):
            square = np.float32((xs[i] - x) ** 2 + (ys[i] - y) ** 2 + (zs[i] - z) ** 2)
            # A minimum of floats compiles to a masked store, which is slow on AMD's processors.
            bits[i] = min(bits[i], square.view(np.int32))
    return chosen, gaps
