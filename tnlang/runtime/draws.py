"""The values of random nodes. They are part of the stored format, and must never change.

Entry `n` of a node, counted row-major, comes from the raw output of a PCG64 stream at a position
that depends on `n` alone, so any block can be drawn without the rest.
"""

from __future__ import annotations

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

_BLOCK = 1 << 14  # words drawn at once, so that the temporaries stay in cache


def draw(
    law: str, seed: int, name: str, shape: tuple[int, ...], start: int = 0, stop: int | None = None
) -> NDArray[np.float64]:
    """The unit-variance values of a random node, or with `stop` its flat entries in that range."""
    if stop is None:
        return draw(law, seed, name, shape, 0, math.prod(shape)).reshape(shape)
    key = hashlib.sha256(f"{seed}|{name}|{','.join(map(str, shape))}".encode()).digest()
    stream = np.random.PCG64(int.from_bytes(key, "little"))
    per_word, decode = (2, _normal) if law == "normal" else (64, _rademacher)
    first, last = start // per_word, -(-stop // per_word)
    stream.advance(first)
    values = np.empty((last - first, per_word))
    for at in range(0, len(values), _BLOCK):
        block = values[at : at + _BLOCK]
        decode(stream.random_raw(len(block)).astype("<u8", copy=False), block)
    return values.reshape(-1)[start - first * per_word : stop - first * per_word]


def _normal(words: NDArray[np.uint64], out: NDArray[np.float64]) -> None:
    """The Box-Muller transform, on the two halves of each word."""
    halves = words.view("<u4")
    radius = np.sqrt(-2 * np.log((halves[0::2] + 0.5) * 2.0**-32))
    # One tangent of the half angle gives both the cosine and the sine, in half their time.
    tangent = np.tan((halves[1::2] + 0.5 - 2.0**31) * (math.pi * 2.0**-32))
    square = tangent * tangent
    radius /= 1 + square
    np.multiply(radius, 1 - square, out=out[:, 0])
    np.multiply(radius, 2 * tangent, out=out[:, 1])


def _rademacher(words: NDArray[np.uint64], out: NDArray[np.float64]) -> None:
    bits = np.unpackbits(words.view(np.uint8), bitorder="little").reshape(out.shape)
    np.subtract(2.0 * bits, 1, out=out)
