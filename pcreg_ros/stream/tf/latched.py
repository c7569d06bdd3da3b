"""The static edges that we have published. tf2 cannot withdraw one, so a listener may hold any of them."""

from pcreg_ros.io.messages import Edge
from pcreg_ros.stream.tf.tree import FrameTree


class LatchedEdges:
    def __init__(self, tree: FrameTree) -> None:
        self._tree = tree
        self._parents: dict[str, set[str]] = {}  # by child

    def add(self, edge: Edge) -> None:
        self._parents.setdefault(edge.child, set()).add(edge.parent)

    def __contains__(self, edge: Edge) -> bool:
        return edge.parent in self._parents.get(edge.child, ())

    def would_loop(self, edge: Edge) -> bool:
        """That is the only conflict: in tf2, a new edge to the same child replaces the old one."""
        above, unvisited = set(), {edge.parent}
        while unvisited:
            frame = unvisited.pop()
            above.add(frame)
            unvisited |= {*self._tree.lineage(frame), *self._parents.get(frame, ())} - above
        return edge.child in above
