"""Where the vertices of a diagram go, from the graph alone, in units of about one link.

Stress majorization makes distances on the page follow distances in the graph, so a train comes out
as a line and a ring as a ring. Several layouts compete, and the one with the fewest crossings wins.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.sparse import csgraph, csr_array
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from tnlang.drawing.clashes import Points, first_clear
from tnlang.drawing.diagram import Diagram, Link

Matrix = NDArray[np.float64]
Pairs = NDArray[np.intp]

_MOST_VERTICES_FOR_RESTARTS = 60
_RESTARTS = 8
_STRESS_STEPS = 200
_LEAST_DISTANCE = 0.6
_GRAZING_DISTANCE = 0.2
_CROSSINGS_PER_GRAZE = 3


class Arrangement(NamedTuple):
    points: Points
    # The vertices stand in rows, so their legs look best all parallel.
    has_rows: bool = False


def connected_parts(diagram: Diagram) -> list[Diagram]:
    count, part_of = csgraph.connected_components(_adjacency(diagram))
    parts = [Diagram([], [], []) for _ in range(count)]
    local = []
    for vertex, part in zip(diagram.vertices, part_of, strict=True):
        local.append(len(parts[part].vertices))
        parts[part].vertices.append(vertex)
    for start, end, text in diagram.links:
        parts[part_of[start]].links.append(Link(local[start], local[end], text))
    for stub in diagram.stubs:
        parts[part_of[stub.vertex]].stubs.append(stub._replace(vertex=local[stub.vertex]))
    return parts


def lay_out(diagram: Diagram) -> Arrangement:
    """Place the vertices of a connected diagram."""
    if len(diagram.vertices) == 1:
        return Arrangement(np.zeros(1, complex))
    adjacency = _adjacency(diagram)
    pairs = np.argwhere(np.triu(adjacency.toarray()))
    is_dot = np.array([vertex.kind == "dot" for vertex in diagram.vertices])
    layouts = _candidates(adjacency, pairs, is_dot)
    return first_clear(layouts, lambda layout: _tangle(layout.points, pairs))[0]


def _adjacency(diagram: Diagram) -> csr_array[np.int8]:
    joined = np.zeros((len(diagram.vertices),) * 2, np.int8)
    for start, end, _ in diagram.links:
        joined[start, end] = joined[end, start] = 1
    return csr_array(joined)


def _candidates(
    adjacency: csr_array[np.int8], pairs: Pairs, is_dot: NDArray[np.bool_]
) -> Iterator[Arrangement]:
    """Layouts, the most natural first."""
    count = len(is_dot)
    distances = csgraph.shortest_path(adjacency, unweighted=True)
    hubs = _hubs(distances == 1, is_dot)
    if hubs.any():
        yield Arrangement(_rows_below(hubs, adjacency, distances, pairs), has_rows=True)
        # Anywhere else, so many lines would leave no room for the dot's label.
        if is_dot[hubs].any() and adjacency[hubs].sum(axis=1).max() >= 4:
            return
    circle = 1j * np.exp(-2j * np.pi * np.arange(count) / count) / (2 * np.sin(np.pi / count))
    if len(pairs) == count * (count - 1) // 2 > 1:
        yield Arrangement(circle)
        return
    if len(pairs) == count - 1 > 2 and (distances.max(axis=1) == 1).any():
        yield Arrangement(_star(int(distances.max(axis=1).argmin()), count))

    rng = np.random.default_rng(0)
    noise = rng.standard_normal((_RESTARTS, count, 2)) @ [1, 1j]
    # A little noise parts the vertices that the graph cannot tell apart.
    starts = [_classical_scaling(distances) + 1e-3 * noise[0]]
    if count <= _MOST_VERTICES_FOR_RESTARTS:
        starts += [circle, *noise[1:]]
    for start in starts:
        points = _reduce_stress(start, distances)
        lattice = _on_lattice(points, adjacency, pairs)
        yield (
            Arrangement(_upright(_spread(points), pairs))
            if lattice is None
            else Arrangement(lattice, True)
        )
    if count <= _MOST_VERTICES_FOR_RESTARTS:
        yield Arrangement(circle)


def _star(centre: int, count: int) -> Points:
    """One vertex amid all the others, which run clockwise in their declared order."""
    rays = count - 1
    # However many there are, a gap stays open at the bottom for the centre's label or leg.
    step = min(1 / rays, 0.8 / (rays - 1))
    turns = step * (np.arange(rays) - (rays - 1) / 2)
    return np.insert(1j * np.exp(-2j * np.pi * turns) * max(1, rays / 6), centre, 0)


def _hubs(joined: NDArray[np.bool_], is_dot: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The vertices that reach across the rest, like a batch leg, and would crumple its shape."""
    degrees = joined.sum(axis=1)
    hub = np.argmax(2 * degrees + is_dot)
    is_tree = degrees.sum() == 2 * (len(degrees) - 1)
    stands_out = is_dot[hub] or degrees[hub] > max(4, 1.5 * np.median(degrees))
    if is_tree or not stands_out or degrees[hub] < max(3, len(degrees) / 4):
        return np.zeros_like(is_dot)
    return (joined == joined[hub]).all(axis=1) & (is_dot == is_dot[hub])


def _rows_below(
    hubs: NDArray[np.bool_], adjacency: csr_array[np.int8], distances: Matrix, pairs: Pairs
) -> Points:
    """The hubs on top, and each other vertex in the row of its distance from them."""
    depth = distances[hubs].min(axis=0).astype(int)
    rest = np.flatnonzero(~hubs)
    around = np.full_like(distances, np.inf)
    around[np.ix_(rest, rest)] = csgraph.shortest_path(adjacency[rest][:, rest], unweighted=True)
    x = np.zeros(len(hubs))
    for level in range(depth.max() + 1):
        row = np.flatnonzero(depth == level)
        if level <= 1:
            row = row[_nearest_neighbour_tour(around[np.ix_(row, row)])]
        else:
            above = (distances[row] == 1) & (depth < level)
            row = row[np.argsort(above @ x / above.sum(axis=1), kind="stable")]
        x[row] = np.arange(len(row)) - (len(row) - 1) / 2
    # Rows stand further apart where their links would otherwise lie too flat.
    gaps = np.ones(depth.max() + 1)
    across = pairs[depth[pairs[:, 0]] != depth[pairs[:, 1]]]
    np.maximum.at(gaps, depth[across].max(axis=1), 0.7 * abs(x[across[:, 0]] - x[across[:, 1]]))
    return x - 1j * np.cumsum(gaps)[depth]


def _nearest_neighbour_tour(distances: Matrix) -> list[int]:
    """An order that follows a train or ring from one end."""
    tour = [int(distances.max(axis=1).argmax())]
    left = np.delete(np.arange(len(distances)), tour[0])
    while len(left):
        nearest = distances[tour[-1], left].argmin()
        tour.append(int(left[nearest]))
        left = np.delete(left, nearest)
    return tour


def _classical_scaling(distances: Matrix) -> Points:
    squares = distances**2
    gram = (squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares.mean() - squares) / 2
    values, vectors = scipy.linalg.eigh(gram)
    return (vectors[:, -2:] * np.sqrt(abs(values[-2:]))) @ [1j, 1]


def _reduce_stress(start: Points, distances: Matrix) -> Points:
    inverse = np.divide(1, distances, where=distances > 0, out=np.zeros_like(distances))
    weights = inverse**2
    # Adding a constant pins the mean at zero, which makes the Laplacian invertible.
    solve = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / len(start))
    points = np.column_stack([start.real, start.imag])
    for _ in range(_STRESS_STEPS):
        push = cdist(points, points)
        push += 1e-9
        np.divide(inverse, push, out=push)
        previous, points = points, solve @ (push.sum(axis=1)[:, None] * points - push @ points)
        if abs(points - previous).max() < 2e-5 * len(points):
            break
    return points.view(complex)[:, 0]


def _on_lattice(points: Points, adjacency: csr_array[np.int8], pairs: Pairs) -> Points | None:
    """The same layout on whole coordinates, if it is a line or nearly a square grid."""
    loops = len(pairs) - len(points) + 1
    if loops == 0 and adjacency.sum(axis=1).max() <= 2:
        end = int(adjacency.sum(axis=1).argmin())
        return csgraph.shortest_path(adjacency, unweighted=True, indices=end).astype(complex)
    if loops < 2:
        return None
    points = points * np.exp(-0.25j * np.angle(_squareness(points, pairs)))
    order, parents = csgraph.breadth_first_order(adjacency, 0)
    snapped = np.zeros_like(points)
    for vertex in order[1:]:
        quarter_turns = round(np.angle(points[vertex] - points[parents[vertex]]) / (np.pi / 2))
        snapped[vertex] = snapped[parents[vertex]] + 1j**quarter_turns
    lengths = abs(snapped[pairs[:, 1]] - snapped[pairs[:, 0]])
    if (lengths != 1).any() or len(np.unique(snapped)) < len(snapped):
        return None
    width, height = np.ptp(snapped.real), np.ptp(snapped.imag)
    trend = _trend(snapped)
    if height > width or (height == width and abs(trend.real) > abs(trend.imag)):
        snapped = snapped * 1j
    return _in_reading_order(snapped)


def _spread(points: Points) -> Points:
    """Push apart the vertices that stand too close."""
    points = points.copy()
    for _ in range(_STRESS_STEPS):
        tree = KDTree(np.column_stack([points.real, points.imag]))
        first, second = tree.query_pairs(0.95 * _LEAST_DISTANCE, output_type="ndarray").T
        if not len(first):
            break
        apart = points[second] - points[first]
        push = np.exp(1j * np.angle(apart)) * (_LEAST_DISTANCE - abs(apart)) / 2
        np.add.at(points, first, -push)
        np.add.at(points, second, push)
    return points


def _upright(points: Points, pairs: Pairs) -> Points:
    """Turn the long way horizontal; a round layout starts at the top and runs clockwise."""
    points = points - points.mean()
    elongation = (points**2).sum() / (abs(points) ** 2).sum()
    if abs(elongation) > 0.05:
        return _in_reading_order(points * np.exp(-0.5j * np.angle(elongation)))
    first, second, *_ = np.flatnonzero(abs(points) >= np.median(abs(points)) / 2)
    points = points * np.exp(1j * (np.pi / 2 - np.angle(points[first])))
    points = points if points[second].real > 0 else -points.conj()
    squareness = _squareness(points, pairs)
    if abs(squareness) > 0.3:
        return _in_reading_order(points * np.exp(-0.25j * np.angle(squareness)))
    return points


def _squareness(points: Points, pairs: Pairs) -> complex:
    """Of length 1 when all links run along two axes at right angles, at 4 times the axes' angle."""
    steps = points[pairs[:, 1]] - points[pairs[:, 0]]
    return complex(np.mean((steps / abs(steps)) ** 4))


def _trend(points: Points) -> complex:
    """The way in which later vertices tend to lie."""
    return complex((points - points.mean()) @ np.sqrt(np.arange(len(points))))


def _in_reading_order(points: Points) -> Points:
    """Mirror the layout so that earlier vertices tend to the left and to the top."""
    trend = _trend(points)
    points = points if trend.real >= 0 else -points.conj()
    return points if trend.imag <= 0 else points.conj()


def _tangle(points: Points, pairs: Pairs) -> int:
    """Count the crossings of straight links, and the times that one grazes a vertex."""
    start, end = points[pairs.T]
    lengths = abs(end - start)[:, None]
    # Each vertex as seen from each link: along it, and across it.
    seen = (points - start[:, None]) * ((end - start).conj()[:, None] / lengths)
    alongside = (seen.real > 1e-6) & (seen.real < lengths - 1e-6)
    grazes = alongside & (abs(seen.imag) < _GRAZING_DISTANCE)
    side = (seen.imag > 1e-6).astype(np.int8) - (seen.imag < -1e-6)
    straddles = side[:, pairs[:, 0]] * side[:, pairs[:, 1]] < 0
    return int((straddles & straddles.T).sum() // 2 + _CROSSINGS_PER_GRAZE * grazes.sum())
