"""Counts as polynomials in a spec's own dims and ranks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from tnlang.ir import Network
from tnlang.ir.printer import expression_text


class Formulas:
    """Writes the formulas of one network, with dims before ranks in each product."""

    def __init__(self, net: Network) -> None:
        self._sizes = {index.name: index.size for index in net.indices}
        by_kind = sorted(net.sizes, key=lambda size: size.kind == "rank")
        self._places = {size.name: place for place, size in enumerate(by_kind)}

    def total(self, products: Iterable[Iterable[str]]) -> str:
        """The sum of products of indices' sizes: like terms collected, lower degrees first.

        >>> import tnlang as tn
        >>> net = tn.parse("rank R = 3; dim d; leg i : d; leg j : 2; edge r : R; node A(i,j,r,r)")
        >>> Formulas(net).total(["rir", "ri", "ijrr", "j"])
        '2 + d*R + 3*d*R^2'
        """
        terms: Counter[tuple[str, ...]] = Counter()
        for indices in products:
            coefficient, symbols = self._product(indices)
            terms[symbols] += coefficient
        ordered = sorted(terms, key=lambda term: (len(term), [self._places[s] for s in term]))
        return " + ".join(_term_text(terms[symbols], symbols) for symbols in ordered) or "0"

    def _product(self, indices: Iterable[str]) -> tuple[int, tuple[str, ...]]:
        coefficient, symbols = 1, []
        for index in indices:
            size = self._sizes[index]
            if isinstance(size, int):
                coefficient *= size
            else:
                symbols.append(size if isinstance(size, str) else f"({expression_text(size)})")
                self._places.setdefault(symbols[-1], len(self._places))
        return coefficient, tuple(sorted(symbols, key=self._places.__getitem__))


def _term_text(coefficient: int, symbols: tuple[str, ...]) -> str:
    powers = [name if n == 1 else f"{name}^{n}" for name, n in Counter(symbols).items()]
    return "*".join(powers if coefficient == 1 and powers else [str(coefficient), *powers])
