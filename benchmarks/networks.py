"""Random networks to plan. Even seeds were used to tune the planner; odd ones were set aside."""

import math
from itertools import product

import tnlang as tn


def network(terms, size=lambda label: 2, output=()):
    """A network of inputs, from each node's labels."""
    sizes = {label: size(label) for label in dict.fromkeys(x for term in terms for x in term)}
    symbols = {label: chr(0x4E00 + n) for n, label in enumerate(sizes)}
    *words, last = ["".join(map(symbols.get, term)) for term in (*terms, output)]
    shapes = [tuple(map(sizes.get, term)) for term in terms]
    return tn.from_einsum(f"{','.join(words)}->{last}", *shapes)


def regular_graph(count, degree, rng):
    while True:
        ends = rng.sample([*range(count)] * degree, count * degree)
        edges = {tuple(sorted(pair)) for pair in zip(ends[::2], ends[1::2], strict=True)}
        if len(edges) == len(ends) // 2 and all(a != b for a, b in edges):
            return sorted(edges)


def lattice(shape, rng, filling=1.0, diagonals=False):
    sites = {site for site in product(*map(range, shape)) if rng.random() < filling}
    steps = [s for s in product((-1, 0, 1), repeat=len(shape)) if diagonals or math.hypot(*s) == 1]
    pairs = [(a, tuple(map(sum, zip(a, s, strict=True)))) for a in sorted(sites) for s in steps]
    return [(a, b) for a, b in pairs if a < b and b in sites]


def independent_sets(edges):
    """An index and a weight for each vertex, and a matrix for each edge."""
    return network([*edges, *[(v,) for v in sorted({v for edge in edges for v in edge})]])


def on_vertices(edges, size=lambda label: 2):
    """A node for each vertex, and an index for each edge."""
    terms = {}
    for edge in edges:
        for vertex in edge:
            terms.setdefault(vertex, []).append(edge)
    return network(list(terms.values()), size)


def circuit(shape, depth, rng):
    """One amplitude of layers of two-qubit gates between random neighbours."""
    edges = lattice(shape, rng)
    time = dict.fromkeys([q for edge in edges for q in edge], 0)
    terms = [[(q, 0)] for q in time]
    for _ in range(depth):
        free = set(time)
        for pair in rng.sample(edges, len(edges)):
            if free.issuperset(pair):
                free -= set(pair)
                terms.append([(q, time[q] + later) for later in (0, 1) for q in pair])
                time.update({q: time[q] + 1 for q in pair})
    return network(terms + [[item] for item in time.items()])


HARD = {
    "independent sets, 3-regular, 200": lambda rng: independent_sets(regular_graph(200, 3, rng)),
    "independent sets, king's graph, 28 x 28": lambda rng: independent_sets(
        lattice((28, 28), rng, 0.8, diagonals=True)
    ),
    "spins, cubic lattice, 6 x 6 x 6": lambda rng: network(lattice((6, 6, 6), rng, 0.92)),
    "3-SAT, 70 variables": lambda rng: network([rng.sample(range(70), 3) for _ in range(110)]),
    "3-regular, 160 nodes": lambda rng: on_vertices(regular_graph(160, 3, rng)),
    "4-regular, 50 nodes, mixed sizes": lambda rng: on_vertices(
        regular_graph(50, 4, rng), lambda _: rng.choice((2, 2, 3, 3, 5))
    ),
    "square lattice, 28 x 28": lambda rng: on_vertices(lattice((28, 28), rng, 0.95)),
    "circuit, 36 qubits, depth 14": lambda rng: circuit((6, 6), 14, rng),
}


def chain(count):
    return tn.parse(f"""
        edge r[0..{count}] : 4; node first(r[0]); node last(r[{count}])
        for n in 1..{count} {{ node M[n](r[n-1], r[n]) }}
    """)


def squared(net):
    return tn.transforms.inner(net, net)


EASY = {
    "chain": chain,
    "one hyperedge": lambda n: tn.parse(f"hyperedge h : 2; for t in 1..{n} {{ node E[t](h) }}"),
    "two trains": lambda order: squared(tn.formats.tt((2,) * order, 8)),
    "two rings": lambda order: squared(tn.formats.ring((4,) * order, 3)),
    "two trees": lambda order: squared(tn.formats.hierarchical((4,) * order, 4)),
    "two CPs": lambda order: squared(tn.formats.cp((10,) * order, 8)),
}

LARGE = {
    "easy: a tree's 2^20 entries": lambda _: tn.formats.hierarchical((2,) * 20, 4),
    **{f"easy: {name}": lambda _, make=make: make(1000) for name, make in EASY.items()},
    "wide: king's graph, 32 x 32": lambda rng: independent_sets(lattice((32, 32), rng, 1, True)),
    "wide: king's graph, 44 x 44, diluted": lambda rng: independent_sets(
        lattice((44, 44), rng, 0.8, True)
    ),
    "wide: spins, 50 x 50": lambda rng: network(lattice((50, 50), rng)),
    "wide: square lattice, 71 x 71": lambda rng: on_vertices(lattice((71, 71), rng)),
    "wide: square lattice, 32 x 160": lambda rng: on_vertices(lattice((32, 160), rng)),
    "wide: cubic lattice, 17 x 17 x 17": lambda rng: on_vertices(lattice((17,) * 3, rng)),
    "wide: 3-regular": lambda rng: on_vertices(regular_graph(5000, 3, rng)),
    "limit: chain": lambda _: chain(330_000),
    "limit: one hyperedge": lambda _: tn.parse(
        "hyperedge h : 2; for t in 1..9900 {"
        + "".join(f"node E{n}[t](h);" for n in range(100))
        + "}"
    ),
    "limit: square lattice": lambda _: tn.parse("""
        let L = 440; hyperedge s[1..L, 1..L] : 2
        for a in 1..L { for b in 2..L {
            node H[a, b](s[a, b], s[a, b-1]); node V[a, b](s[b, a], s[b-1, a])
        } }
    """),
}
