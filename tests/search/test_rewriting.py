"""A search keeps what the author wrote, and what the language says that it may not resize."""

import numpy as np
import pytest

import tnlang as tn
from benchmarks.datasets import gaussian_tensor
from tnlang.ir.resizing import resizable_bonds, resizable_ranks

SPEC = """\
# A guess at the data.
let  N = 4
dim  d = 6
rank R[1..N-1] = [1, 5, 2]   # one for each edge

leg i[1..N] : d
for n in 1..N-1 { edge r[n] : R[n] }
for n in 1..N   { node G[n](r[n-1] if n > 1, i[n], r[n] if n < N) }
"""


@pytest.mark.parametrize("method", ["ranks", "auto"])
def test_only_the_rank_values_differ_when_the_graph_is_right(method):
    data = gaussian_tensor(tn.parse(SPEC, R=[3, 2, 4]), 0)
    model = tn.search(data, tn.parse(SPEC), tol=1e-6, method=method)
    assert model.source == SPEC.replace("[1, 5, 2]", "[3, 2, 4]")


@pytest.mark.parametrize("start", [1, 6])
def test_a_shared_rank_stays_shared_and_the_scale_follows_it(start):
    spec = """dim d\r\nrank R = {}\r\nleg i, j, k : d; edge a, b : R\r
    node A(i, a); node B(a, j, b); node C(b, k); scale 1 / R"""
    data = gaussian_tensor(tn.formats.tt((6, 6, 6), [2, 3]), 0)
    model = tn.search(data, tn.parse(spec.format(start)), tol=1e-6, method="ranks")
    assert model.source == spec.format(3)
    np.testing.assert_allclose(model.to_dense(), data, atol=1e-4)


def test_the_ranks_of_a_core_rise_together():
    net = tn.formats.tucker((6, 6, 6), [2, 3, 3])
    start = tn.formats.tucker(net.shape, [1, 1, 1])
    model = tn.search(gaussian_tensor(net, 0), start, tol=1e-6, method="ranks")
    assert model.network.inputs == net.inputs


def test_a_new_edge_gets_a_name_and_a_rank_and_the_rest_stays():
    data = gaussian_tensor(tn.formats.ring((6,) * 4, 2), 0)
    model = tn.search(data, tn.parse(SPEC), tol=1e-6)
    assert model.network.size_values == {"d": 6, "R[1]": 2, "R[2]": 2, "R[3]": 2, "E[1]": 2}
    assert model.network.ends["e[1]"] == ["G[1]", "G[4]"]
    assert model.source.startswith("# A guess at the data.\nlet  N = 4\ndim  d = 6\n")
    assert "# one for each edge" in model.source


def test_constants_and_their_edges_stay(little_effort):
    spec = tn.parse("""
        rank R = 1, K = 2
        leg i : 3; leg j, k : 8; edge c : K; edge r : R
        node Basis(i, c) = [[1, 0], [0, 1], [1, 1]]
        node A(c, j, r); node B(r, k)
    """)
    data = gaussian_tensor(tn.transforms.set_rank(spec, "R", 3), 0)
    model = tn.search(data, spec, tol=1e-6)
    assert model.network.node_by_name["Basis"] == spec.node_by_name["Basis"]
    assert model.network.size_values["K"] == 2
    assert model.met_goal


def test_a_spec_is_factored_only_on_request(little_effort):
    spec = tn.parse("dim n = 256\nleg t : n  # time\nnode wave(t)\n")
    data = np.exp(np.linspace(0, 1, 256))
    assert tn.search(data, spec, tol=1e-6).source == spec.source
    model = tn.search(data, spec, tol=1e-6, factor_legs=True)
    assert model.network.num_parameters == 16
    assert "dim n = 256" in model.source
    np.testing.assert_allclose(model.to_dense(), data)


@pytest.mark.parametrize(
    ("extra", "bonds", "ranks"),
    [
        ("", ["a", "b"], ["R"]),
        ("scale 1 / R", ["a", "b"], ["R"]),
        ("rank S = 2 * R", ["b"], []),
        ("leg k : R; node K(k)", ["b"], []),
        ("for n in 1..R { node K[n]() }", ["b"], []),
        ("node K() = R", ["b"], []),
        ("node K() ~ normal(1 / R)", ["b"], []),
        ("hyperedge h : R; node K(h) = 1", ["a", "b"], []),
        ("leg k : 4; hyperedge h : 2; node K(k, h) = A", ["b"], []),
    ],
)
def test_what_may_be_resized(extra, bonds, ranks):
    spec = tn.parse(f"""
        rank R = 2; leg i, j : 4; edge a : R; edge b : 3
        node A(i, a); node B(a, b); node C(b, j); {extra}
    """)
    assert (resizable_bonds(spec), list(resizable_ranks(spec))) == (bonds, ranks)
