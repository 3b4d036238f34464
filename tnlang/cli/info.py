"""The `info` command."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from tnlang import runtime
from tnlang.cli import options
from tnlang.cli.cost_formulas import Formulas
from tnlang.cli.inputs import load_spec_or_model
from tnlang.cli.reporting import progress_bar
from tnlang.ir import Axes, Network, with_sizes
from tnlang.memory import format_count

_STAND_IN_SIZE = 100
_MOST_INPUTS_LISTED = 20
_MOST_TERMS_SHOWN = 30
_PLAN_FIGURES = ("flops", "peak_bytes", "slices", "slicing_overhead")


@click.command()
@click.argument("spec")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@options.overrides
@options.planning
def info(spec: str, as_json: bool, overrides: dict[str, str], **compile_options: Any) -> None:
    """Show the shapes, costs and plan of a spec or a saved model."""
    sys.set_int_max_str_digits(0)  # a product of legal sizes can be longer than Python prints
    net, _ = load_spec_or_model(spec, overrides)
    formulas = Formulas(net)
    inputs = [net.node_by_name[name] for name in net.inputs]
    facts: dict[str, Any] = {
        "shape": net.shape,
        "inputs": net.inputs,
        "sizes": net.size_values,
        "parameters": net.num_parameters,
        "parameters_formula": formulas.total(node.indices for node in inputs),
        **dict.fromkeys(("flops_formula", *_PLAN_FIGURES, "plan")),
    }
    try:
        with progress_bar("slice") as progress:
            facts |= _plan_facts(net, formulas, compile_options | {"progress": progress})
    finally:  # what is known of a network is worth showing even when its plan is refused
        text = json.dumps(facts) if as_json else "\n".join(_lines(net, formulas, facts))
        click.echo(text.encode())  # names may be Greek, whatever the locale


def _plan_facts(net: Network, formulas: Formulas, compile_options: Any) -> dict[str, Any]:
    if not net.open_dims:
        program = runtime.compile(net, **compile_options)
        facts = {name: getattr(program, name) for name in _PLAN_FIGURES}
        return facts | {"flops_formula": formulas.total(program.index_sets()), "plan": str(program)}
    # An order needs sizes, but the memory that stand-ins would take says nothing.
    stand_in = with_sizes(net, dict.fromkeys(net.open_dims, _STAND_IN_SIZE))
    program = runtime.compile(stand_in, **compile_options | {"memory_limit": sys.float_info.max})
    return {"flops_formula": formulas.total(program.index_sets())}


def _lines(net: Network, formulas: Formulas, facts: dict[str, Any]) -> Iterator[str]:
    names = list(facts["inputs"])
    yield f"result: {_shape_text(net, formulas, net.output)}"
    for name in names[:_MOST_INPUTS_LISTED]:
        yield f"input {name}: {_shape_text(net, formulas, net.node_by_name[name].axes)}"
    if len(names) > _MOST_INPUTS_LISTED:
        yield f"and {len(names) - _MOST_INPUTS_LISTED:,} more inputs"
    yield f"parameters: {_count_text(facts['parameters_formula'], facts['parameters'])}"
    if facts["plan"] is not None:
        formula = facts["flops_formula"]
        if facts["slicing_overhead"] != 1:
            yield f"flops before slicing: {_count_text(formula, None)}"
        else:
            yield f"flops: {_count_text(formula, facts['flops'])}"
        yield f"\n{facts['plan']}"
    elif facts["flops_formula"] is not None:
        yield f"flops: {_count_text(facts['flops_formula'], None)}"
        yield f"\nThe order suits open dims near {_STAND_IN_SIZE}; --set them to see the plan."


def _shape_text(net: Network, formulas: Formulas, axes: Axes) -> str:
    symbolic = ", ".join(formulas.total([axis]) for axis in axes)
    shape = net.shape_of(axes)
    numeric = ", ".join(map(str, shape))
    if None in shape or numeric == symbolic:
        return f"({symbolic})"
    return f"({symbolic}) = ({numeric})"


def _count_text(formula: str, count: int | None) -> str:
    if count is not None and formula == str(count):
        return format_count(count)
    terms = formula.split(" + ")
    if len(terms) > _MOST_TERMS_SHOWN:
        formula = " + ".join([*terms[:_MOST_TERMS_SHOWN], "... (--json has every term)"])
    return formula if count is None else f"{formula} = {format_count(count)}"
