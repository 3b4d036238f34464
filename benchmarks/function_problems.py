"""Tensors that can only be sampled. `OTHERS` took no part in choosing methods or constants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Problem(NamedTuple):
    f: Callable
    shape: tuple[int, ...]
    suits_a_train: bool = True


def on_grid(g, order, points, low=0.0, high=1.0):
    grid = np.linspace(low, high, points)
    return Problem(lambda i: g(grid[i]), (points,) * order)


def shuffled(problem, seed):
    order = np.random.default_rng(seed).permutation(len(problem.shape))
    return Problem(lambda i: problem.f(i[:, order]), problem.shape, suits_a_train=False)


def banded_gaussian(x):
    bands = 0.4 * (x[:, 1:] * x[:, :-1]).sum(1) + 0.1 * (x[:, 2:] * x[:, :-2]).sum(1)
    return np.exp(bands - (x**2).sum(1) / 2)


def product_on_a_tree(x):
    children = np.arange(1, x.shape[1])
    return np.prod(1 / (1 + (x[:, children] - x[:, (children - 1) // 2]) ** 2), axis=1)


def chirp(i):
    x = i[:, 0] / 2**30
    return np.cos(300 * x**2) * np.exp(-x)


def wave(i):
    x, y = i.T / 2**20
    radius = np.sqrt(0.1 + x**2 + y**2)
    return np.cos(20 * radius) / radius


def phases(x):
    return np.exp(2j * (x[:, 1:] * x[:, :-1]).sum(1)) / (2 + 1j * x.mean(1))


chain = Problem(lambda i: np.exp(-(np.diff(i) ** 2).sum(1) / 98), (8,) * 10)

PROBLEMS = {
    "reciprocal of a sum": Problem(lambda i: 1 / (1 + i.sum(1) / 9), (10,) * 10),
    "Gaussian chain": chain,
    "chirp on 2^30": Problem(chirp, (2**30,)),
    "oscillating integrand": on_grid(lambda x: np.cos(10 * np.sqrt(1 + (x**2).sum(1))), 12, 16),
    "wave on 2^20 x 2^20": Problem(wave, (2**20, 2**20)),
    "Gaussian chain, shuffled": shuffled(chain, 0),
    "sum of pairs, shuffled": shuffled(
        on_grid(lambda x: np.sin(2 * x[:, 1:] * x[:, :-1]).sum(1), 12, 16), 1
    ),
    "product on a tree, shuffled": shuffled(on_grid(product_on_a_tree, 15, 6), 2),
    "banded Gaussian, shuffled": shuffled(on_grid(banded_gaussian, 10, 8, -1.5, 1.5), 3),
    "complex phases, shuffled": shuffled(on_grid(phases, 10, 6), 4),
}


def random_train(order, points, rank):
    cores = np.random.default_rng(5).standard_normal((order, points, rank, rank))

    def f(i):
        rows = cores[0, i[:, 0], :1]
        for n in range(1, order):
            rows = rows @ cores[n, i[:, n]]
        return rows[:, 0, 0]

    return Problem(f, (points,) * order)


def borehole(x):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw = (low + x * (high - low)).T
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def ackley(x):
    waves = np.exp(np.cos(2 * np.pi * x).mean(1))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(1))) - waves


def rosenbrock(x):
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(1)


def in_digits(bits):
    x = bits @ 0.5 ** np.arange(1, bits.shape[1] + 1)
    return np.sin(40 * x) / (0.05 + x)


OTHERS = {
    "borehole": on_grid(borehole, 8, 20),
    "Ackley": on_grid(ackley, 7, 32, -3, 4),
    "corner peak, 40 variables": on_grid(
        lambda x: 1e-40 * (1 + x @ (1 / np.arange(1, 41) ** 2)) ** -5.0, 40, 5
    ),
    "ridge on 2^14 x 2^14": Problem(
        lambda i: 1 / (1 + ((i[:, 0] - i[:, 1]) / 300) ** 2), (2**14, 2**14)
    ),
    "potential on 1024^3": Problem(
        lambda i: 1 / np.sqrt(0.05 + ((i / 1024) ** 2).sum(1)), (1024,) * 3
    ),
    "Rosenbrock, shuffled": shuffled(on_grid(rosenbrock, 20, 12, -2, 2), 6),
    "random train, shuffled": shuffled(random_train(14, 4, 4), 7),
    "ring of spins, shuffled": shuffled(
        on_grid(lambda s: np.exp(0.3 * (s * np.roll(s, 1, 1)).sum(1)), 24, 2, -1, 1), 8
    ),
    "root of a chain, shuffled": shuffled(
        on_grid(lambda x: np.sqrt(4 + (np.diff(x) ** 2).sum(1)), 9, 5), 9
    ),
    "binary digits, shuffled": shuffled(Problem(in_digits, (2,) * 24), 10),
}
