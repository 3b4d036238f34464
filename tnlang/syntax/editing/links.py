"""How the statements of a spec map to its flat graph, where networks and arrays come between."""

from __future__ import annotations

from collections import defaultdict

from tnlang.ir import Network, Node, Tie
from tnlang.ir.graph import Part
from tnlang.syntax.checking import Spec
from tnlang.syntax.flattening import flattened


class Links:
    """A node that holds a network stands for all its parts, and an array's first node for it."""

    def __init__(self, spec: Spec) -> None:
        self.net, self._origins, _ = flattened(spec.top)
        expansion, written = spec.expansion, spec.top.net
        parts = defaultdict(list)
        for name, origin in self._origins.items():
            parts[origin.node].append(name)
        stands_for = {name: [_source(heir)] for name, heir in expansion.heirs.items()}
        stands_for |= parts
        self.names_at = defaultdict(list)  # what each pattern has put in the flat graph
        for span, names in expansion.names_by_span().items():
            self.names_at[span] = [part for name in names for part in stands_for.get(name, [name])]

        self._arrays = set(expansion.arrays)
        # A tie to a node that holds a network can only name it whole, so the two go together.
        tied: dict[str, set[str]] = defaultdict(set)
        for name, held in parts.items():
            tied[_source(written.node_by_name[name])].update(held)
        self._groups = list(tied.values())
        # What joining has changed in the spec's own statements, which a written-out network
        # would no longer do: an index split or given more ends, or a node added.
        before, after = parts_of(written), parts_of(self.net)
        own = (before.keys() | after.keys()) - self._origins.keys() - parts.keys()
        self._joined = {name for name in own if before.get(name) != after.get(name)}
        # The scale is written as a whole, so networks with a factor of their own go together.
        scaled = {origin.node for origin in self._origins.values() if origin.body.net.scale}
        if scaled:
            self._groups.append({"scale"}.union(*[parts[name] for name in scaled]))
        split = before.keys() - after.keys()
        self.made_by_joining = own - before.keys()
        reshaped = self.made_by_joining & self.net.node_by_name.keys()
        for name, held in parts.items():
            if reshaped or not split.isdisjoint(written.node_by_name[name].indices):
                self._joined.update(held)

    def dragged(self, moved: set[str], needed: set[str]) -> set[str]:
        """What has to be written anew if `moved` is, by statements that name what is `needed`."""
        names = moved & self._arrays
        for group in self._groups:
            if not (group.isdisjoint(moved) and group.isdisjoint(needed)):
                names |= group
        if names & self._origins.keys() or moved & self._joined or needed & self.made_by_joining:
            names |= self._joined
        return names


def _source(node: Node) -> str:
    return node.content.target if isinstance(node.content, Tie) else node.name


def parts_of(net: Network) -> dict[str, Part]:
    return {part.name: part for part in net.parts}
