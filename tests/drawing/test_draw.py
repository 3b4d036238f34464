import sys
from itertools import combinations, pairwise
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from hypothesis import given, settings
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.transforms import Bbox

import tnlang as tn
from tests.strategies import networks
from tnlang.drawing import draw, notebook_svg
from tnlang.drawing.diagram import Link, Stub, Vertex, diagram_of
from tnlang.ir import Index, Network, Node

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.tn"))
ODDITIES = """
dim batch
leg n : batch
leg i, j, χ : 3
edge t, u, p, q, s : 12
edge z : 3
hyperedge h : 4
node A(t, t, u, u, p, q, s, n)
node B(p, q, s, i, n, h) = 1
node c()
node long_name(j, j) ~ normal
node T(χ)
node U(z) = conj(T)
node V(z) = T
scale 0.5
"""


class Seen:
    """What matplotlib really puts on the page, in points."""

    def __init__(self, net):
        figure = draw(net)
        (axes,) = figure.axes
        renderer = FigureCanvasAgg(figure).get_renderer()
        to_points = axes.transData.inverted()
        layers = {layer.get_gid(): layer for layer in axes.collections}
        self.page = Bbox(np.transpose([axes.get_xlim(), axes.get_ylim()]))
        self.lines = layers["lines"].get_paths()
        self.vertices = [path.get_extents() for path in layers["vertices"].get_paths()]
        self.texts = [
            (text.get_text(), text.get_window_extent(renderer).transformed(to_points))
            for text in axes.texts
        ]

    def centre(self, name):
        (box,) = [box for text, box in self.texts if text == name]
        return complex(*self.vertex_under(box).get_points().mean(axis=0))

    def vertex_under(self, box):
        inside = (v for v in self.vertices if v.contains(*box.p0) and v.contains(*box.p1))
        return next(inside, None)

    def faults(self):
        labels = [(text, box) for text, box in self.texts if self.vertex_under(box) is None]
        boxes = labels + [("a vertex", box) for box in self.vertices]
        for (first, a), (second, b) in combinations(boxes, 2):
            if a.overlaps(b):
                yield f"{first} overlaps {second}"
        for text, box in boxes:
            if not (self.page.contains(*box.p0) and self.page.contains(*box.p1)):
                yield f"{text} is off the page"
        for text, box in labels:
            # A rank stands on its own edge; a label with a name, on nothing.
            if sum(line.intersects_bbox(box, filled=False) for line in self.lines) > (
                ":" not in text
            ):
                yield f"a line runs through {text}"
        for line in self.lines:
            for box in self.vertices:
                is_joined = box.contains(*line.vertices[0]) or box.contains(*line.vertices[-1])
                if not is_joined and line.intersects_bbox(box.padded(2), filled=False):
                    yield "a line touches a vertex that it does not join"


def graph(pairs):
    """A network with these edges, its nodes declared in a shuffled order."""
    numbers = np.random.default_rng(1).permutation(np.max(pairs) + 1)
    lines = [f"edge e[1..{len(pairs)}] : 12"]
    for n in numbers:
        axes = [f"e[{k}]" for k, pair in enumerate(pairs, 1) if n in pair]
        lines += [f"leg i{n} : 5", f"node N{n}(i{n}, {', '.join(axes)})"]
    return tn.parse("\n".join(lines))


def centres(pairs):
    seen = Seen(graph(pairs))
    return np.array([seen.centre(f"N{n}") for n in range(np.max(pairs) + 1)])


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_examples_are_clean(path):
    assert list(Seen(path).faults()) == []


@pytest.mark.parametrize(
    "make",
    [
        lambda: tn.parse(ODDITIES),
        lambda: tn.formats.ring((7, 7), 100),
        lambda: tn.formats.cp((7,) * 12, 36),
        lambda: tn.formats.hierarchical((7,) * 7, 10),
        lambda: tn.formats.tt_matrix((4, 4, 4), (3, 3, 3), 5),
        lambda: tn.formats.complete((5,) * 6, 12),
        lambda: tn.formats.dense((3,) * 12),
        lambda: tn.transforms.project(tn.formats.tt((3,) * 6, 2), k=20, kind="cp", rank=4),
        lambda: tn.transforms.project(tn.formats.tt((3,) * 6, 2), k=20, kind="ring", rank=4),
    ],
)
def test_formats_are_clean(make):
    assert list(Seen(make()).faults()) == []


@settings(max_examples=20)
@given(networks(max_nodes=6, max_indices=10))
def test_any_small_network_is_clean(net):
    assert list(Seen(net).faults()) == []


def test_a_train_is_a_line():
    steps = np.diff(centres([(n, n + 1) for n in range(6)]))
    assert np.allclose(steps, steps[0].real)


def test_a_ring_is_a_regular_polygon():
    points = centres([(n, (n + 1) % 7) for n in range(7)])
    points -= points.mean()
    turns = np.roll(points, 1) / points
    assert np.allclose(turns, np.exp(2j * np.pi / 7 * np.sign(turns[0].imag)), atol=0.02)


@pytest.mark.parametrize(("rows", "columns"), [(3, 4), (2, 7)])
def test_a_grid_is_a_grid(rows, columns):
    cells = np.arange(rows * columns).reshape(rows, columns)
    pairs = [pair for line in (*cells, *cells.T) for pair in pairwise(line)]
    points = centres(pairs).reshape(rows, columns)
    assert np.allclose(np.diff(points, axis=1), (points[0, 1] - points[0, 0]).real)
    assert np.allclose(np.diff(points, axis=0), 1j * (points[1, 0] - points[0, 0]).imag)


def test_every_part_is_shown():
    seen = Seen(tn.parse(ODDITIES))
    texts = [text for text, _ in seen.texts]
    assert {"n: batch", "χ: 3", "h: 4", "= conj(T)", "random", "constant", "scale 0.5"} <= {*texts}
    assert texts.count("12") == 5
    loops = [line for line in seen.lines if np.allclose(line.vertices[0], line.vertices[-1])]
    assert len(loops) == 2


@pytest.mark.parametrize(
    ("name", "start"), [("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")]
)
def test_files_repeat(tmp_path, name, start):
    net = graph([(0, 1), (1, 2), (2, 0), (2, 3)])
    contents = []
    for _ in range(2):
        draw(net, tmp_path / name)
        contents.append((tmp_path / name).read_bytes())
    assert contents[0].startswith(start)
    assert contents[0] == contents[1]


def test_names_stay_text_whatever_the_settings():
    name = r"$\oops$ <b>&"
    net = Network((), (Index("i", "leg", 2),), (Node(name, (("i",),)),), (("i",),))
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        svg = notebook_svg(net)
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert name in [element.text for element in ElementTree.fromstring(svg).iter()]


def test_an_unknown_file_type_is_refused(tmp_path):
    with pytest.raises(tn.DataError, match=r"\.svg, \.png or \.pdf"):
        draw(EXAMPLES[0], tmp_path / "a.jpg")
    assert not list(tmp_path.iterdir())


def test_a_huge_network_is_refused_and_is_text_in_a_notebook():
    net = Network((), (), tuple(Node(f"c{n}", ()) for n in range(2001)), ())
    with pytest.raises(tn.LimitError, match=r"at most 2,000 nodes.*2,001"):
        draw(net)
    assert net._repr_svg_() is None


def test_a_very_long_name_is_shortened():
    ((text, _),) = Seen(tn.parse(f"node {'a' * 10_000}z()")).texts
    assert text == "a" * 20 + "…" + "a" * 19 + "z"


def test_a_png_that_could_not_be_read_is_refused_and_the_old_file_stays(tmp_path):
    picture, path = draw(EXAMPLES[0]), tmp_path / "a.png"
    path.write_text("old")
    picture.set_size_inches(500, 500)
    with pytest.raises(tn.LimitError, match=r"use \.svg or \.pdf"):
        picture.write(path)
    assert path.read_text() == "old"


def test_without_matplotlib(monkeypatch):
    net = tn.load(EXAMPLES[0])
    monkeypatch.delitem(sys.modules, "tnlang.drawing.picture", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert net._repr_svg_() is None
    with pytest.raises(tn.Error, match=r"pip install 'tnlang\[draw\]'"):
        draw(net)


@pytest.mark.parametrize("scale", ["scale 1e-200; scale 1e-200", "scale 1 / n", "scale 0.25"])
def test_the_caption_is_the_true_scale(scale):
    figure = draw(tn.parse(f"dim n; leg i : n; node v(i); {scale}"))
    assert scale in [text.get_text() for text in figure.axes[0].texts]


def test_a_shared_leg_and_a_hyperedge_with_one_end_get_a_dot():
    net = tn.parse("leg b : 2; hyperedge h : 3; node u(b); node v(b) = u; node w(h)")
    vertices, links, stubs, _ = diagram_of(net)
    assert vertices[1] == Vertex("input", "v\n= u", is_tied=True)
    assert vertices[3:] == [Vertex("dot")] * 2
    assert links == [Link(0, 3), Link(1, 3), Link(2, 4)]
    assert stubs == [Stub(3, "leg", "b: 2"), Stub(4, "label", "h: 3")]


def test_legs_count_as_lines():
    with pytest.raises(tn.LimitError, match="needs 1 and 5,001"):
        draw(tn.parse("leg i[1..5001] : 1; node T(i[1..5001])"))
