"""The meaning of a network, computed in the most naive way: one loop nest over all its indices."""

import math

import numpy as np

from tnlang.ir import Computed, Fill, Identity, Input, Random, Table, Tie, bind_shapes, evaluate
from tnlang.runtime.constants import constant_array
from tnlang.runtime.draws import draw


def array_of(net, node, arrays):
    shape = net.shape_of(node.axes)
    match node.content:
        case Input():
            return np.asarray(arrays[node.name])
        case Fill(value):
            return np.full(shape, value * 1.0)
        case Table(values):
            return np.reshape(values, shape) * 1.0
        case Computed():  # which tests/syntax/test_formulas.py checks against NumPy
            return constant_array(net, node)
        case Identity():
            return np.reshape([float(len(set(at)) <= 1) for at in np.ndindex(shape)], shape)
        case Tie(target, conjugate):
            array = array_of(net, net.node_by_name[target], arrays)
            return array.conj() if conjugate else array
        case Random(law, deviation, seed):
            return draw(law, seed, node.name, shape) * evaluate(deviation, net.size_values)


def oracle(net, arrays=None):
    arrays = arrays or {}
    net = bind_shapes(net, {name: np.shape(array) for name, array in arrays.items()})
    labels = {index.name: number for number, index in enumerate(net.indices)}
    operands = []
    for node in net.nodes:
        unfused = array_of(net, node, arrays).reshape([net.extents[i] for i in node.indices])
        if node.content == Input(conjugate=True):
            unfused = unfused.conj()
        operands += [unfused, [labels[i] for i in node.indices]]
    output = [labels[i] for axis in net.output for i in axis]
    # The plain loop nest is the reference; NumPy's own ordering only keeps larger tests quick.
    value = np.einsum(*operands, output, optimize=math.prod(net.extents.values()) > 10**5)
    scale = math.prod(evaluate(factor, net.size_values) for factor in net.scale)
    return scale * np.reshape(value, net.shape)
