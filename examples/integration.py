"""Integrate a function of 20 variables from some thousands of calls, beside Monte Carlo."""

import numpy as np
from scipy.integrate import quad

import tnlang as tn

ORDER, POINTS = 20, 10
SLOPES = 1 / np.arange(1, ORDER + 1)


def integrand(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + x @ SLOPES) ** 2


def exact_integral() -> float:
    """1 / s^2 is the integral of t exp(-s t), in which the variables come apart."""

    def inner(t: float) -> float:
        return t * np.exp(-t) * np.prod(-np.expm1(-t * SLOPES) / (t * SLOPES))

    return quad(inner, 0, np.inf, epsabs=0, epsrel=1e-13)[0]


def main() -> None:
    # Gauss-Legendre on the unit cube: 10^20 points, of which few are ever visited.
    nodes, weights = np.polynomial.legendre.leggauss(POINTS)
    nodes, weights = (nodes + 1) / 2, weights / 2
    terms = tn.Function(
        lambda i: integrand(nodes[i]) * weights[i].prod(axis=1), shape=(POINTS,) * ORDER
    )
    model = tn.search(terms, tol=1e-9)

    points = np.random.default_rng(0).random((terms.calls, ORDER))
    exact = exact_integral()
    print(f"{terms.calls:,} calls each; the model has {model.parameters:,} parameters")
    for name, value in [("tnlang", model.sum()), ("Monte Carlo", integrand(points).mean())]:
        print(f"{name}: {value:.12f}, relative error {abs(value / exact - 1):.1e}")


if __name__ == "__main__":
    main()
