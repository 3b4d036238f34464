"""TensorLy and quimb on the fits of `benchmarks.fitting`, each under several settings."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import quimb.tensor as qtn
from tensorly.decomposition import parafac, tensor_ring_als, tucker

import tnlang as tn

# The default of both libraries.
MOST_ITERATIONS = 100


class Peer(NamedTuple):
    name: str
    # The relative error after each iteration of a full run.
    errors: Callable[[], Iterable[float]]
    # Runs so many iterations, with no test of convergence to pay for.
    run: Callable[[int], object]
    is_default: bool


def tensorly_peers(x: np.ndarray, kind: str, rank: int | list[int], seed: int) -> Iterator[Peer]:
    """The first has the default settings."""
    if kind == "ring":
        solve = partial(tensor_ring_als, x, rank, ls_solve="normal_eq", random_state=seed)
        # Both ways of solving take the same steps, so the quicker one counts them for the default.
        errors = cache(partial(_ring_errors, solve))
        yield Peer("TensorLy, lstsq", errors, partial(_run, partial(solve, ls_solve="lstsq")), True)
        yield Peer("TensorLy, normal_eq", errors, partial(_run, solve), False)
        return
    starts = [{"init": "svd"}, {"init": "random"}]
    starts.append({"init": "svd", "svd": "randomized_svd"})
    searches = [{}, {"linesearch": True}] if kind == "cp" else [{}]
    for start, search in product(starts, searches):
        solve = partial(parafac if kind == "cp" else tucker, x, rank, random_state=seed)
        solve = partial(solve, **start, **search)
        name = ", ".join(["TensorLy", start.get("svd", start["init"]), *search])
        is_default = start is starts[0] and not search
        # The line search needs the errors that a tolerance of 0 would skip.
        run = partial(_run, solve, tol=1e-300 if search else 0)
        yield Peer(name, lambda solve=solve: solve(return_errors=True)[1], run, is_default)


def _run(solve: Callable, iterations: int, tol: float = 0) -> object:
    return solve(n_iter_max=iterations, tol=tol)


def _ring_errors(solve: Callable) -> list[float]:
    errors = []
    solve(callback=lambda _, error: errors.append(error))
    return errors[1:]


def quimb_peers(x: np.ndarray, net: tn.Network, seed: int) -> Iterator[Peer]:
    legs = [leg for (leg,) in net.output]
    target = qtn.Tensor(x / np.linalg.norm(x), legs).as_network()
    arrays = tn.random_arrays(net, seed)
    start = qtn.TensorNetwork([qtn.Tensor(arrays[n.name], n.indices) for n in net.nodes])
    start /= start.norm(output_inds=legs)
    common = {"tol": 0.0, "output_inds": legs}

    def errors(options: dict) -> Iterator[float]:
        fitted = start
        for _ in range(MOST_ITERATIONS):
            fitted = fitted.fit(target, steps=1, **common, **options)
            dense = fitted.contract(output_inds=legs, optimize="greedy").data
            yield np.linalg.norm(dense - target.tensors[0].data)

    def run(options: dict, iterations: int) -> object:
        return start.fit(target, steps=iterations, **common, **options)

    # A dense solve for a large core takes quimb many seconds.
    has_core = any(set(legs).isdisjoint(node.indices) for node in net.nodes)
    solvers = ["auto"] if has_core and max(map(np.size, arrays.values())) > 1000 else ["auto", True]
    for dense_solve, order in product(solvers, ["auto-hq", "greedy"]):
        options = {"dense_solve": dense_solve, "contract_optimize": order}
        name = f"quimb, dense_solve={dense_solve}, {order}"
        is_default = (dense_solve, order) == ("auto", "auto-hq")
        yield Peer(name, partial(errors, options), partial(run, options), is_default)
