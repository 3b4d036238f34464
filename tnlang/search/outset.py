"""The options of a search, checked, and the networks that they make it start from."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

from tnlang.checks import whole_number
from tnlang.errors import DataError, suggestion
from tnlang.fitting.data.model import ModelData
from tnlang.fitting.objective import Objective
from tnlang.fitting.options import check_magnitudes, check_size
from tnlang.fitting.stopping import EXACT
from tnlang.ir import Network, evaluate
from tnlang.ir.resizing import resizable_ranks
from tnlang.model.intake import check_number
from tnlang.model.rounding import ROUNDING
from tnlang.model.simple_form import is_tree
from tnlang.model.tensor import Arrays
from tnlang.search.goal import Goal
from tnlang.search.moves.move import Frozen, frozen_parts
from tnlang.search.padding import padded_shape
from tnlang.search.restating import with_origins
from tnlang.search.strategies import seeds
from tnlang.search.strategies.factoring import even_factorings, factored
from tnlang.transforms import moves

METHODS = ("auto", "greedy", "ranks")
# The final arrays are rescaled, which must not lift the error past the tolerance.
_MARGIN = 1e-9
_RIGID = "the spec has no `rank` that is free to change"


def goal_for(objective: Objective, tol: float | None, budget: int | None) -> Goal:
    is_loss = objective.loss is not None
    check_number("tol", tol, -math.inf if is_loss else 0)
    most = math.inf if budget is None else whole_number("budget", budget)
    data, is_validated = objective.data, objective.held_out is not None
    if is_loss:
        return Goal(-math.inf if tol is None else tol, most, is_loss, is_validated)
    # An error from inner products alone is known only to the square root of the rounding.
    is_coarse = isinstance(data, ModelData) and not is_tree(data.terms[0].network)
    least = EXACT if tol is None or is_coarse else ROUNDING
    return Goal(max((tol or 0) * (1 - _MARGIN), least), most, False, is_validated, tol is not None)


def check_budget(least: int, budget: float, cause: str = "") -> None:
    if least > budget:
        raise DataError(
            f"a budget of {budget:,} is too small: "
            f"the smallest model that this search can build has {least:,} parameters{cause}"
        )


@dataclass(frozen=True)
class Outset:
    """Where a search starts. Without an author's network, `spec` only states the data's legs."""

    spec: Network
    is_authored: bool
    method: str
    factor_legs: bool | None
    fixed: Arrays
    may_pad: bool

    def __post_init__(self) -> None:
        method = self.method
        if method not in METHODS:
            hint = suggestion(str(method), METHODS)
            raise DataError(f"method must be 'auto', 'greedy' or 'ranks', not {method!r}{hint}")
        if self.factor_legs not in (None, True, False):
            raise DataError(f"factor_legs must be True, False or None, not {self.factor_legs!r}")
        if method == "ranks" and not self.is_authored:
            raise DataError("the method 'ranks' needs a spec, whose ranks it changes")
        if method != "auto" and self.is_authored and self.factor_legs:
            raise DataError(f"the method '{method}' keeps a spec's nodes, so it cannot factor legs")

    def check(self, budget: float) -> None:
        if len(self.fixed) == len(self.spec.inputs):
            raise DataError("the network has no input to fit")
        is_rigid = self.method == "ranks" and not self.ranks
        check_budget(self.smallest.num_parameters or 0, budget, f", since {_RIGID}" * is_rigid)
        check_size(self.first if self.is_authored else self.smallest)
        check_magnitudes(self.first, self.fixed)
        if is_rigid:
            warnings.warn(f"{_RIGID}, so the search only fits it", stacklevel=3)

    @property
    def may_factor(self) -> bool:
        if self.factor_legs is None:
            return self.method == "auto" and not self.is_authored
        return self.factor_legs

    @cached_property
    def frozen(self) -> Frozen:
        return frozen_parts(self.spec, self.fixed)

    @cached_property
    def ranks(self) -> dict[str, list[str]]:
        """The ranks that the method "ranks" may change, with their bonds."""
        ranks = resizable_ranks(self.spec)
        return {rank: bonds for rank, bonds in ranks.items() if self.frozen.bonds.isdisjoint(bonds)}

    @cached_property
    def first(self) -> Network:
        """The network to start from. Its scale is a number, so that no move changes it."""
        spec = self.spec
        if self.is_authored:
            scale = tuple([evaluate(factor, spec.size_values) for factor in spec.scale])
            first = replace(spec, scale=scale, source=None)
            return first if self.method == "ranks" else with_origins(first, self.frozen)
        factorings = even_factorings(spec) if self.may_factor and self.method == "greedy" else []
        return seeds.graph(factored(spec, factorings[0]) if factorings else spec)

    @cached_property
    def smallest(self) -> Network:
        spec, net = self.spec, self.first
        if self.method == "auto" and not any(self.frozen):
            is_padded = self.may_pad and not self.is_authored
            longer = seeds.of_shape(padded_shape(spec.shape)) if is_padded else spec
            finer = [factored(longer, each) for each in even_factorings(longer)] * self.may_factor
            options = map(seeds.graph, [spec, *finer])
            return min(options, key=lambda option: option.num_parameters or 0)
        for name in self.ranks if self.method == "ranks" else self.frozen.free_bonds(net):
            net = moves.set_rank(net, name, 1)
        return net
