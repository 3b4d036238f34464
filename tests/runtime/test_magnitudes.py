"""Wherever the inputs' magnitudes sit, each entry of a value or a gradient is right."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import tnlang as tn
from tests.strategies import arrays_for, networks
from tnlang.ir import Tie, evaluate

DTYPES = st.sampled_from(["float64", "float32", "complex128", "complex64"])
NETWORKS = networks(max_nodes=10, max_indices=6, constants=False)


def log_oracle(net, arrays):
    """Each entry as a sum of terms: the log of their total size, and the sum over that total."""
    names = [index.name for index in net.indices]
    shape = [net.extents[name] for name in names]
    at = dict(zip(names, np.indices(shape), strict=True))
    scale = math.prod(evaluate(factor, net.size_values) for factor in net.scale)
    logs, phases = np.full(shape, math.log(scale)), np.ones(shape, complex)
    for node in net.nodes:
        name = node.content.target if isinstance(node.content, Tie) else node.name
        array = arrays[name].astype(complex).reshape([net.extents[i] for i in node.indices])
        entries = array[tuple(at[i] for i in node.indices)]
        with np.errstate(divide="ignore"):
            logs = logs + np.log(abs(entries))
        phases = phases * np.exp(1j * np.angle(entries) * (-1 if node.content.conjugate else 1))
    legs = [names.index(i) for axis in net.output for i in axis]
    logs, phases = (
        np.moveaxis(x, legs, range(len(legs))).reshape(*net.shape, -1) for x in (logs, phases)
    )
    total = np.logaddexp.reduce(logs, -1)
    return total, (phases * np.exp(logs - np.nan_to_num(total)[..., None])).sum(-1)


@st.composite
def scattered(draw, net, dtype):
    """Arrays whose sizes vary as wholes, by rows or by entries, and that may hold zeros."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    reach = (np.finfo(dtype).maxexp - 30) * draw(st.sampled_from([1, 0.5, 0.2, 0.1]))
    arrays = arrays_for(net, complex_valued=dtype.startswith("complex"))
    for name, array in arrays.items():
        shape = [size if rng.random() < 0.6 else 1 for size in array.shape]
        powers = rng.uniform(-reach, reach * rng.integers(2), shape) * (rng.random() < 0.8)
        kept = rng.random(array.shape) < rng.choice([1, 1, 0.7])
        arrays[name] = np.asarray(array * 2**powers * kept, dtype)
    return arrays


def assert_entries(found, log_total, share, dtype):
    info = np.finfo(dtype)
    with np.errstate(all="ignore"):
        total = np.exp(log_total)
        error = abs(np.asarray(found, complex) - np.exp(log_total - 5) * share * math.exp(5))
    assert np.all(error <= 1e4 * info.eps * total + 1e3 * info.smallest_subnormal)


def is_out_of_range(log_total, share, dtype):
    with np.errstate(divide="ignore"):
        top, info = np.max(log_total + np.log(abs(share))), np.finfo(dtype)
    return not math.log(info.tiny) < top < math.log(info.max) - 1


def check_value(net, arrays, dtype, convert, memory_limit=None):
    log_total, share = log_oracle(net, arrays)
    program = tn.compile(net, effort=1, memory_limit=memory_limit)
    given = {name: convert(array) for name, array in arrays.items()}
    sign, log = (np.asarray(x) for x in program.log(given))
    assert sign.dtype == dtype
    found = sign * np.exp(log - np.nan_to_num(log_total, neginf=0))
    np.testing.assert_allclose(found, share, atol=2e4 * np.finfo(dtype).eps, rtol=0)
    try:
        value = program(given)
    except tn.LimitError:
        assert is_out_of_range(log_total, share, dtype)
    else:
        assert_entries(value, log_total, share, dtype)


@given(NETWORKS, DTYPES, st.data())
def test_values_on_numpy(net, dtype, data):
    check_value(net, data.draw(scattered(net, dtype)), dtype, np.asarray)


@given(NETWORKS, DTYPES, st.data())
def test_values_on_pytorch(net, dtype, data):
    torch = pytest.importorskip("torch")
    check_value(net, data.draw(scattered(net, dtype)), dtype, torch.tensor)


@given(networks(max_nodes=10, max_indices=6, constants=False, ties=False), DTYPES, st.data())
def test_gradients(net, dtype, data):
    assume(len(net.nodes) > 1 and all(len({*n.indices}) == len(n.indices) for n in net.nodes))
    scalar = tn.transforms.inner(net, net)
    arrays = data.draw(scattered(scalar, dtype))
    log_total, share = log_oracle(scalar, arrays)
    assume(abs(share) > 0.1)
    name = data.draw(st.sampled_from([name for name in arrays if name.startswith("b_")]))
    try:
        gradient = tn.compile(scalar, effort=1).log_vjp(arrays)[1](1)[name]
    except tn.LimitError:
        assume(False)
    # With all of it but one entry 0, the value is that entry's derivative.
    for at in list(np.ndindex(gradient.shape))[:4]:
        unit = np.zeros(gradient.shape)
        unit[at] = 1
        log_part, part = log_oracle(scalar, arrays | {name: unit})
        assert_entries(
            gradient[at], log_part - log_total + 3, np.conj(part / share) / math.exp(3), dtype
        )


@settings(max_examples=20)
@given(st.sampled_from(["float32", "float64"]), st.sampled_from([None, 30_000]), st.data())
def test_a_long_chain_for_a_batch(dtype, memory_limit, data):
    """Checkpoints, slices and stored work, with states that die away and then take over."""
    rng = np.random.default_rng(data.draw(st.integers(0, 10**6)))
    length, pace = 90, np.finfo(dtype).maxexp * data.draw(st.sampled_from([0.001, 0.02, 0.04]))
    net = tn.parse(f"""leg b : 101; hyperedge s[0..{length}] : 3; node start(b, s[0])
        for t in 1..{length} {{ node M[t](s[t-1], s[t]) }}""")
    moves = rng.uniform(0.5, 1, (length, 3, 1)) * np.eye(3)
    moves[:45, 0] *= 2**-pace
    moves[45:, 0] *= 2 ** (pace * data.draw(st.sampled_from([0.9, 1.1])))
    moves, start = moves.astype(dtype), rng.random((101, 3)).astype(dtype)
    terms = np.log(start, dtype=float) + np.log(moves.sum(2), dtype=float).sum(0)
    program = tn.compile(net, effort=1, memory_limit=memory_limit)
    for found in (program.log(M=moves, start=start), program.bind(M=moves).log(start=start)):
        np.testing.assert_allclose(found[1], np.logaddexp.reduce(terms, 1), atol=1e-4)
