"""The rules that every network obeys, whether parsed or made by a transform."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tnlang.errors import Problem, Span, SpecError, suggestion
from tnlang.ir.expressions import Expression, Table, Underflow, axes_in, evaluate, names_in
from tnlang.ir.graph import Axes, Computed, Network, Node, Part, Random, Tie
from tnlang.ir.printer import shape_text

TOO_SMALL = "is too small for a float; split it up, as in 'for n in 1..N { scale 1 / 2 }'"
_MOST_ENDS_LISTED = 6
_ARITHMETIC_ERRORS = (ArithmeticError, TypeError, ValueError)


def verify(net: Network) -> Network:
    """Return the network if it is valid, else raise a `SpecError` with all its problems."""
    if problems := find_problems(net):
        raise SpecError(problems, net.source)
    return net


def find_problems(net: Network, output_span: Span | None = None) -> list[Problem]:
    # The later checks look names and sizes up, so they wait until those are sound.
    return [*_check_names(net, output_span), *_check_sizes(net)] or [
        *_check_ends(net),
        *_check_output(net, output_span),
        *_check_nodes(net),
    ]


def _check_names(net: Network, output_span: Span | None) -> Iterator[Problem]:
    if not net.nodes:
        yield Problem("a network needs at least one node")
    declared: dict[str, Part] = {}
    for part in net.parts:
        if part.name in declared:
            first = (("it is first declared here", declared[part.name].span),)
            yield Problem(f"'{part.name}' is declared twice", part.span, first)
        declared[part.name] = part
    uses = [(node.axes, node.span) for node in net.nodes] + [(net.output, output_span)]
    for axes, span in uses:
        for axis in axes:
            if not axis:
                yield Problem("an axis needs at least one index", span)
            for name in axis:
                if name not in net.index_by_name:
                    hint = suggestion(name, net.index_by_name)
                    yield Problem(f"'{name}' is not a declared index{hint}", span)


def _check_sizes(net: Network) -> Iterator[Problem]:
    values: dict[str, int | None] = {}
    for size in net.sizes:
        if size.value is None:
            values[size.name] = None
            if size.kind == "rank":
                yield Problem(f"rank '{size.name}' needs a value", size.span)
        elif fault := _size_fault(size.value, values):
            values[size.name] = 1
            yield Problem(f"{size.kind} '{size.name}' {fault}", size.span)
        else:
            values[size.name] = evaluate(size.value, values)
    for index in net.indices:
        is_declared_size = isinstance(index.size, str) and index.size in values
        if not is_declared_size and (fault := _size_fault(index.size, values)):
            yield Problem(f"the size of '{index.name}' {fault}", index.span)
    for factor in net.scale:
        if fault := _expression_fault(factor, values):
            yield Problem(f"the scale {fault}")
    for node in net.nodes:
        if isinstance(node.content, Random) and (fault := _deviation_fault(node.content, values)):
            yield Problem(f"the standard deviation of '{node.name}' {fault}", node.span)
        if isinstance(node.content, Computed) and (fault := _formula_fault(node, values)):
            yield Problem(f"the formula of '{node.name}' {fault}", node.span)


def _name_fault(expression: Expression, values: dict[str, int | None]) -> str | None:
    for name in names_in(expression):
        if name not in values:
            return f"uses '{name}', which is not a dim or rank declared before it"
    return None


def _formula_fault(node: Node, values: dict[str, int | None]) -> str | None:
    assert isinstance(node.content, Computed)
    axes = axes_in(node.content.formula)
    if not axes or not all(1 <= axis <= len(node.axes) for axis in axes):
        return f"must use positions along the node's {len(node.axes)} axes, and no others"
    return _name_fault(node.content.formula, values)


def _expression_fault(expression: Expression, values: dict[str, int | None]) -> str | None:
    if fault := _name_fault(expression, values):
        return fault
    try:
        value = evaluate(expression, values)
    except _ARITHMETIC_ERRORS as error:
        return f"cannot be computed: {error}"
    return TOO_SMALL if isinstance(value, Underflow) else None


def _size_fault(expression: Expression, values: dict[str, int | None]) -> str | None:
    if fault := _expression_fault(expression, values):
        return fault
    value = evaluate(expression, values)
    if value is None:
        dim = next(name for name in names_in(expression) if values[name] is None)
        return f"depends on '{dim}', which has no value and so can only be an index's whole size"
    if not isinstance(value, int) or value < 1:
        return f"must be a whole number of at least 1, not {value}{whole_hint(value)}"
    return None


def whole_hint(value: object) -> str:
    return "; '//' divides whole numbers, and floor(x) makes one" * isinstance(value, float)


def _deviation_fault(random: Random, values: dict[str, int | None]) -> str | None:
    if fault := _expression_fault(random.deviation, values):
        return fault
    value = evaluate(random.deviation, values)
    if value is not None and (isinstance(value, complex) or value < 0):
        return f"must be a real number of at least 0, not {value}"
    return None


def _check_ends(net: Network) -> Iterator[Problem]:
    for index in net.indices:
        ends = net.ends[index.name]
        if not ends:
            yield Problem(f"{index.kind} '{index.name}' touches no node", index.span)
        elif index.kind == "edge" and len(ends) != 2:
            count = "1 end" if len(ends) == 1 else f"{len(ends)} ends"
            advice = "a leg to leave it open, or " if len(ends) == 1 else ""
            yield Problem(
                f"edge '{index.name}' has {count}, but an edge has exactly 2; "
                f"declare it {advice}a hyperedge to sum over it",
                index.span,
                tuple(
                    (f"'{index.name}' is used by node '{name}'", net.node_by_name[name].span)
                    for name in ends[:_MOST_ENDS_LISTED]
                ),
            )


def _check_output(net: Network, span: Span | None) -> Iterator[Problem]:
    counts = Counter(name for axis in net.output for name in axis)
    for index in net.indices:
        count = counts[index.name]
        if index.kind != "leg" and count:
            yield Problem(f"output names '{index.name}', which is summed and not a leg", span)
        elif index.kind == "leg" and count == 0:
            yield Problem(f"output leaves out the leg '{index.name}'", span)
        elif count > 1:
            yield Problem(f"output names the leg '{index.name}' {count} times", span)
    yield from _check_fused_axes(net, net.output, span)


def _check_fused_axes(net: Network, axes: Axes, span: Span | None) -> Iterator[Problem]:
    for axis in axes:
        if len(axis) > 1 and sum(net.extents[name] is None for name in axis) > 1:
            yield Problem(
                f"the fused axis ({', '.join(axis)}) holds more than one dim with no value", span
            )


def _check_nodes(net: Network) -> Iterator[Problem]:
    earlier: dict[str, Node] = {}
    for node in net.nodes:
        yield from _check_node(net, node, earlier)
        earlier[node.name] = node


def _check_node(net: Network, node: Node, earlier: dict[str, Node]) -> Iterator[Problem]:
    yield from _check_fused_axes(net, node.axes, node.span)
    content = node.content
    if isinstance(content, Table) and content.shape != net.shape_of(node.axes):
        yield Problem(
            f"node '{node.name}' has shape {symbolic_shape(net, node.axes)}, "
            f"but its values have shape {content.shape}",
            node.span,
        )
    if isinstance(content, Tie):
        target = earlier.get(content.target)
        if target is None or isinstance(target.content, Tie):
            yield Problem(f"'{content.target}' is not an earlier, untied node", node.span)
        elif symbolic_shape(net, target.axes) != symbolic_shape(net, node.axes):
            yield Problem(
                f"node '{node.name}' has shape {symbolic_shape(net, node.axes)}, but is tied to "
                f"'{target.name}' of shape {symbolic_shape(net, target.axes)}",
                node.span,
                ((f"'{target.name}' is declared here", target.span),),
            )


def symbolic_shape(net: Network, axes: Axes) -> str:
    """The shape of an array with these axes as text, with open dims by name."""
    sizes = [[net.index_by_name[name].size for name in axis] for axis in axes]
    return shape_text(sizes, lambda size: evaluate(size, net.size_values))
