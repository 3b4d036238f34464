"""Joining axes of one length, however they are factored into indices."""

from __future__ import annotations

import math
from collections.abc import Container, Sequence

from tnlang.ir.draft import OPEN, Draft
from tnlang.ir.expressions import apply, replace_names
from tnlang.ir.graph import Axes, Identity, Index, Node, Size


def meet(draft: Draft, ours: Axes, theirs: Axes, their_sizes: Container[str]) -> bool:
    """Join the axes of two networks pairwise, if their lengths can agree.

    Their sizes then follow ours, so that an override or an array settles both.
    """
    if len(ours) != len(theirs):
        return False
    for left, right in zip(ours, theirs, strict=True):
        if _merge_twins(draft, left, right, their_sizes):
            continue
        if not _equalize(draft, left, right):
            return False
        if not _merge_twins(draft, left, right, their_sizes):
            join(draft, left, right)
    return True


def join(draft: Draft, left: Sequence[str], right: Sequence[str]) -> None:
    """Make two axes take the same position: by shared indices where their factors nest."""
    stacks = (list(reversed(left)), list(reversed(right)))
    while runs := _take_equal_runs(draft, stacks):
        if len(runs[0]) == len(runs[1]) == 1:
            draft.merge(runs[0][0], runs[1][0])
        else:
            draft.nodes.append(Node(draft.names.claim("reshape"), runs, Identity()))


def _merge_twins(
    draft: Draft, left: Sequence[str], right: Sequence[str], their_sizes: Container[str]
) -> bool:
    """Join two axes that are factored alike into known sizes, or else do nothing."""
    left, right = draft.resolve(left), draft.resolve(right)
    extents = [draft.extent(index) for index in left]
    if OPEN in extents or extents != [draft.extent(index) for index in right]:
        return False
    for ours, theirs in zip(left, right, strict=True):
        size = draft.indices[theirs].size
        if isinstance(size, str) and size in their_sizes:
            draft.aliases.setdefault(size, draft.indices[ours].size)
        draft.merge(ours, theirs)
    return True


def _take_equal_runs(draft: Draft, stacks: tuple[list[str], list[str]]) -> Axes:
    """Pop the shortest runs of one length, splitting an index where that ends them sooner."""
    runs: tuple[list[str], list[str]] = ([], [])
    lengths = [1, 1]
    while stacks[side := int(lengths[1] < lengths[0])]:
        index, *later = draft.resolve([stacks[side].pop()])
        stacks[side].extend(reversed(later))
        if draft.extent(index) > 1:  # else it changes no position, and needs no partner
            runs[side].append(index)
            lengths[side] *= draft.extent(index)
        longer = int(lengths[1] > lengths[0])
        excess, remainder = divmod(max(lengths), min(lengths))
        if not all(runs) or remainder or draft.extent(last := runs[longer][-1]) % excess:
            continue
        if excess > 1:
            runs[longer][-1], rest = draft.split(last, draft.extent(last) // excess, excess)
            stacks[longer].append(rest)
        return tuple(runs[0]), tuple(runs[1])
    return ()


def _equalize(draft: Draft, left: Sequence[str], right: Sequence[str]) -> bool:
    """Settle open dims so that two axes have one length."""
    (ours, our_dim), (theirs, their_dim) = draft.length(left), draft.length(right)
    if our_dim == their_dim:
        return ours == theirs
    if our_dim and their_dim:
        shared, divisor = our_dim, math.gcd(ours, theirs)
        if theirs != divisor:
            shared = draft.names.claim(our_dim)
            draft.sizes = {shared: Size(shared, "dim", None), **draft.sizes}
            draft.values[shared] = None
            _replace_open_dim(draft, our_dim, shared, theirs // divisor)
        _replace_open_dim(draft, their_dim, shared, ours // divisor)
        return True
    dim = str(our_dim or their_dim)
    value, remainder = divmod(theirs, ours) if our_dim else divmod(ours, theirs)
    draft.sizes[dim], draft.values[dim] = Size(dim, "dim", value), value
    return not remainder


def _replace_open_dim(draft: Draft, dim: str, other: str, multiple: int) -> None:
    # An open dim can only be an index's whole size, so a multiple of it takes two indices.
    for index in list(draft.indices.values()):
        if index.size == dim and index.name not in draft.successors:
            if multiple == 1:
                draft.indices[index.name] = Index(index.name, index.kind, other)
            else:
                draft.split(index.name, other, multiple)
    replacement = {dim: other if multiple == 1 else apply("*", other, multiple)}
    for name, alias in draft.aliases.items():
        draft.aliases[name] = replace_names(alias, replacement)
    draft.aliases |= replacement
