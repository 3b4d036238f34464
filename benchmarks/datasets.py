"""The tensors that the benchmarks of fitting and search share."""

from collections.abc import Sequence

import numpy as np

from tnlang.ir import Index, Network, Node, verify

# The relative error at which each real tensor is compressed.
REAL_TOLERANCES = {"camera": 0.1, "astronaut": 0.1, "pines": 0.05, "kinetic": 0.05}
# The same for tensors that nothing was tuned on.
UNTUNED_TOLERANCES = {"coins": 0.1, "chelsea": 0.05, "covid": 0.3, "faces": 0.15}

# Bonds as (the nodes joined, rank). Nodes 0 to 4 carry the five legs; node 5 is internal.
Bonds = Sequence[tuple[Sequence[int], int]]
HIDDEN_STRUCTURES: dict[str, Bonds] = {
    "train": [((0, 1), 2), ((1, 2), 3), ((2, 3), 6), ((3, 4), 5)],
    "ring": [((0, 1), 2), ((1, 2), 3), ((2, 3), 4), ((3, 4), 5), ((4, 0), 5)],
    "triangle": [((0, 1), 5), ((1, 2), 2), ((2, 3), 5), ((1, 4), 2), ((2, 4), 2)],
    "tucker": [((0, 5), 2), ((1, 5), 3), ((2, 5), 4), ((3, 5), 3), ((4, 5), 2)],
    "cp": [((0, 1, 2, 3, 4), 5)],
}
LOOPY_STRUCTURES: dict[str, Bonds] = {
    "ring": HIDDEN_STRUCTURES["ring"],
    "triangle": HIDDEN_STRUCTURES["triangle"],
    "hyperloop": [((0, 1, 2), 3), ((2, 3), 3), ((3, 4), 3), ((4, 0), 2)],
    "hyperchain": [((0, 2, 4), 3), ((0, 1), 2), ((1, 2), 3), ((2, 3), 3), ((3, 4), 2)],
}
HIDDEN_SHAPE = (7,) * 5


def real_tensor(name: str) -> np.ndarray:
    """A data set that ships with scikit-image or TensorLy, in its natural shape."""
    import skimage.data
    import tensorly.datasets

    loaders = {
        "camera": lambda: skimage.data.camera().reshape(256, 2, 256, 2).mean((1, 3)),
        "astronaut": lambda: skimage.data.astronaut().reshape(128, 4, 128, 4, 3).mean((1, 3)),
        "pines": lambda: tensorly.datasets.load_indian_pines().tensor[:64, :64],
        "kinetic": lambda: tensorly.datasets.load_kinetic().tensor,
        "coins": skimage.data.coins,
        "chelsea": lambda: skimage.data.chelsea()[:298:2, :446:2],
        "covid": lambda: tensorly.datasets.load_covid19_serology().tensor,
        "faces": lambda: skimage.data.lfw_subset()[:100],
    }
    return np.ascontiguousarray(loaders[name](), dtype=float)


def network_of(bonds: Bonds, shape: Sequence[int] = HIDDEN_SHAPE) -> Network:
    """The network in which node n carries leg n, and any further node is internal."""
    indices = [Index(f"i[{n}]", "leg", size) for n, size in enumerate(shape)]
    held = {n: [leg.name] for n, leg in enumerate(indices)}
    output = tuple((leg.name,) for leg in indices)
    for number, (ends, rank) in enumerate(bonds):
        indices.append(Index(f"r[{number}]", "edge" if len(ends) == 2 else "hyperedge", rank))
        for end in ends:
            held.setdefault(end, []).append(f"r[{number}]")
    nodes = [Node(f"G[{n}]", tuple((name,) for name in names)) for n, names in held.items()]
    return verify(Network((), tuple(indices), tuple(nodes), output))


def gaussian_tensor(net: Network, seed: int) -> np.ndarray:
    """The value of a network with standard normal arrays."""
    from tnlang.runtime import compile

    # A stream of its own, so that no fit with the same seed starts from the answer.
    rng = np.random.default_rng([seed, 2718])
    return compile(net)({name: rng.standard_normal(shape) for name, shape in net.inputs.items()})


def hidden_tensor(
    bonds: Bonds, seed: int, shape: Sequence[int] = HIDDEN_SHAPE
) -> tuple[np.ndarray, int]:
    """A tensor of that structure with its modes permuted, and its generator's parameter count."""
    net = network_of(bonds, shape)
    modes = np.random.default_rng([seed, 3141]).permutation(len(shape))
    return np.ascontiguousarray(gaussian_tensor(net, seed).transpose(modes)), net.num_parameters


def with_missing(tensor: np.ndarray, observed: float, seed: int) -> np.ndarray:
    """A copy that keeps a random share of the entries, and has NaN for the others."""
    order = np.random.default_rng([seed, 1618]).permutation(tensor.size)
    return np.where(order.reshape(tensor.shape) < observed * tensor.size, tensor, np.nan)


def _cycle(nodes: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(nodes, [*nodes[1:], nodes[0]], strict=True))


def _ladder(count: int) -> list[tuple[int, int]]:
    return [(n, n + 1) for n in range(0, count - 1, 2)] + [(n, n + 2) for n in range(count - 2)]


def _sparse_graph(count: int, loops: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """A random tree, and further edges between nodes that have fewer than four."""
    pairs: list[tuple[int, ...]] = []
    while len(pairs) < count - 1 + loops:
        new = len(pairs) + 1
        ends = (rng.integers(new), new) if new < count else rng.choice(count, 2, replace=False)
        pair = tuple(sorted(map(int, ends)))
        if pair not in pairs and all(sum(end in p for p in pairs) < 4 for end in pair):
            pairs.append(pair)
    return pairs


def _with_inner_nodes(order: int, rng: np.random.Generator) -> list[tuple[int, ...]]:
    """A sparse graph, and one or two internal nodes that join three others each."""
    inner = range(order, order + 1 + (order > 6))
    spokes = [(int(n), hub) for hub in inner for n in rng.choice(order, 3, replace=False)]
    return [*_sparse_graph(order, 0, rng), *spokes]


# For each kind of graph: the largest rank, and the ends of its bonds at some order.
GRAPH_KINDS = {
    "ring": (4, lambda n, _: _cycle(range(n))),
    "grid": (3, lambda n, _: _ladder(n)),
    "wheel": (2, lambda n, _: _cycle(range(n)) + [(k, n) for k in range(0, n, 2)]),
    "ring with a chord": (3, lambda n, rng: [*_cycle(range(n)), (0, int(rng.integers(2, n - 1)))]),
    "two rings": (3, lambda n, _: _cycle(range(n // 2 + 1)) + _cycle(range(n // 2, n))),
    "sparse": (3, lambda n, rng: _sparse_graph(n, 2, rng)),
    "internal nodes": (2, _with_inner_nodes),
    "ring with a hyperedge": (2, lambda n, _: [*_cycle(range(n)), (0, 2, 4)]),
}  # fmt: skip


def hidden_graph(number: int) -> tuple[str, np.ndarray, Bonds, int]:
    """A loopy graph of order 6 to 8 with legs of size 3: its kind, tensor, bonds and parameters."""
    rng = np.random.default_rng([number, 577])
    kind = list(GRAPH_KINDS)[number % len(GRAPH_KINDS)]
    order, (most, graph) = 6 + number % 3, GRAPH_KINDS[kind]
    while True:
        bonds = [(ends, int(rng.integers(2, most + 1))) for ends in graph(order, rng)]
        tensor, size = hidden_tensor(bonds, number, (3,) * order)
        if size < tensor.size / 3:  # or there is little structure to find
            return kind, tensor, bonds, size
