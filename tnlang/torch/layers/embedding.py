"""`torch.nn.Embedding`, with a network for its table."""

from __future__ import annotations

import math
from functools import partial
from typing import Self

import torch

from tnlang.errors import DataError
from tnlang.ir import Node
from tnlang.model import Model
from tnlang.model.simple_form import SAMPLE, network_of, separate
from tnlang.syntax import NetworkLike
from tnlang.torch.layers.base import NetworkLayer, shape_and_dtype, split_legs
from tnlang.torch.layers.function import TORCH, TRACED_BATCH, NetworkFunction

_COPYING_TIME = 1.0  # nanoseconds for each number that a lookup gathers


class TensorNetworkEmbedding(NetworkLayer):
    """`torch.nn.Embedding`, with a network for its table of shape (num_embeddings, embedding_dim).

    The network's last axes together make the columns. The others may make more rows than are used,
    so the vocabulary need not factor. The token `padding_idx` gets `padding_vector`, a buffer.
    """

    padding_vector: torch.Tensor | None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        network: NetworkLike,
        padding_idx: int | None = None,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(network, (num_embeddings, embedding_dim), None, device, dtype)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        net = self._nodes.network
        legs, self._rows = split_legs(net, embedding_dim), math.prod(net.shape) // embedding_dim
        if legs is None or self._rows < num_embeddings:
            raise DataError(
                f"the table needs at least {num_embeddings} rows and exactly {embedding_dim} "
                f"columns, which no split of the network's axes {net.shape} gives"
            )
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise DataError(f"padding_idx {padding_idx} is not among the {num_embeddings} tokens")
        self.padding_idx = None if padding_idx is None else padding_idx % num_embeddings
        zeros = torch.zeros(embedding_dim, device=device, dtype=dtype)
        self.register_buffer("padding_vector", None if padding_idx is None else zeros)
        self._plan_lookup(*legs)
        self.reset_parameters(seed)

    @classmethod
    def from_model(
        cls,
        model: Model,
        padding_idx: int | None = None,
        *,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """The layer whose table is a model of a matrix."""
        (rows, columns), dtype = shape_and_dtype(model, 2, dtype)
        layer = cls(rows, columns, model.network, padding_idx, device=device, dtype=dtype)
        if layer.padding_idx is not None and layer.padding_vector is not None:
            layer.padding_vector.copy_(torch.tensor(model[layer.padding_idx].to_dense()))
        return layer.assign(model.arrays, None)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        if tokens.dtype not in (torch.int32, torch.int64):
            raise DataError(f"tokens must be int32 or int64, not {tokens.dtype}")
        try:
            vectors = self._in_own_dtype(partial(self._look_up, tokens.reshape(-1).long()))
        except IndexError:
            token = int(tokens.min() if tokens.min() < 0 else tokens.max())
            raise IndexError(f"token {token} is not among the {self.num_embeddings}") from None
        return self._padded(tokens, vectors.reshape(*tokens.shape, self.embedding_dim))

    @property
    def weight(self) -> torch.Tensor:
        """The dense table, computed anew. Gradients flow through it to the cores."""
        table = self._in_own_dtype(self._dense_weight)[: self.num_embeddings]
        return self._padded(torch.arange(self.num_embeddings, device=table.device), table)

    def extra_repr(self) -> str:
        return (
            f"{self.num_embeddings}, {self.embedding_dim}, padding_idx={self.padding_idx}, "
            f"weight_parameters={self.network.num_parameters}"
        )

    def _first_variance(self) -> float:
        return 1.0

    def _plan_lookup(self, rows: tuple[str, ...], columns: tuple[str, ...]) -> None:
        """Each node with digits of the token gives a slice for each token instead."""
        net = self._nodes.network
        self._radices = [net.extents[leg] for leg in rows]
        # For each node: where its axes go, so that those of digits lead; and which digits they are.
        self._slicing: list[tuple[list[int], list[int]]] = []
        nodes = []
        for node in net.nodes:
            digits = [index for index in node.indices if index in rows]
            others = [index for index in node.indices if index not in rows]
            order = [node.indices.index(index) for index in digits + others]
            self._slicing.append((order, [rows.index(leg) for leg in digits]))
            nodes.append(Node(node.name, separate([SAMPLE] * bool(digits) + others)))
        lookup = network_of(nodes, ((SAMPLE,), columns), net.extents | {SAMPLE: TRACED_BATCH})
        self._lookup = NetworkFunction(lookup) if rows else None
        sliced = [lookup.inputs[node.name][1:] for node in nodes if SAMPLE in node.indices]
        self._gathered = sum(map(math.prod, sliced))

    def _look_up(
        self, tokens: torch.Tensor, cores: list[torch.Tensor], like: torch.Tensor
    ) -> torch.Tensor:
        # A token out of range is sent past the last row, so that indexing refuses it with no wait.
        tokens = torch.where((tokens < 0) | (tokens >= self.num_embeddings), self._rows, tokens)
        count = None if TORCH.is_tracing() else len(tokens)
        if self._lookup is None or (count and self._is_table_quicker(self._lookup, count)):
            return self._dense_weight(cores, like)[tokens]
        digits = [tokens]
        for radix in self._radices[:0:-1]:
            digits[:1] = digits[0] // radix, digits[0] % radix
        arrays = self._nodes.arrays(cores, like).values()
        slices = [
            array.permute(order)[tuple([digits[n] for n in held])] if held else array
            for array, (order, held) in zip(arrays, self._slicing, strict=True)
        ]
        return self._lookup(slices, count)

    def _is_table_quicker(self, lookup: NetworkFunction, count: int) -> bool:
        extra_copying = _COPYING_TIME * count * (self._gathered - self.embedding_dim)
        return self._nodes.whole.time() < lookup.time(count) + extra_copying

    def _padded(self, tokens: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        if self.padding_idx is None or self.padding_vector is None:
            return vectors
        return torch.where((tokens == self.padding_idx)[..., None], self.padding_vector, vectors)
