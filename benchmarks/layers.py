"""Compressing pretrained models, and the speed of the layers, beside the usual ways.

Run as `python -m benchmarks.layers [minilm] [t5] [gpt2] [resnet] [reuse] [speed]`. It needs
`transformers`, `tensorly-torch` and `scikit-image`, and downloads the models.
"""

import argparse
import math
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import opt_einsum
import torch
from torch import nn

import tnlang as tn
from benchmarks import trained_models
from benchmarks.layers_peers import by_svd, by_tensorly_torch
from benchmarks.timing import best_times, duration
from tnlang.torch import (
    TensorNetworkConv2d,
    TensorNetworkEmbedding,
    TensorNetworkLinear,
    compress,
    load,
    save,
)

SMALL_LAYER = 100_000


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def compare(name, ratio, peers):
    """`peers` gives, from the case and its layers' names, each other method's name and call."""
    case = getattr(trained_models, name)()
    tests = case.held_out, case.foreign
    wanted = [case.outputs(case.model, batches) for batches in tests]

    def show(title, method):
        start = time.perf_counter()
        small = method()
        seconds = time.perf_counter() - start
        misses = [case.outputs(small, x) - y for x, y in zip(tests, wanted, strict=True)]
        errors = [f"{miss.norm() / y.norm():.3f}" for miss, y in zip(misses, wanted, strict=True)]
        row(title, *errors, duration(seconds))
        return small

    header(f"{name}, ratio {ratio}", "Held out", "Other source", "Time")
    ours = partial(compress, case.model, ratio, layers=case.layers)
    small = show("`compress`", partial(ours, case.calibration))
    kept = [
        (decisions(case.outputs(small, x)) == decisions(y)).float().mean()
        for x, y in zip(tests, wanted, strict=True)
    ]
    runs = [partial(case.outputs, model, case.held_out[:1]) for model in (case.model, small)]
    before, after = best_times(runs, rounds=2)
    show("`compress`, with no calibration", ours)
    for title, peer in peers(case, [line.layer for line in small.compression_report], ratio):
        show(title, peer)
    print(f"\nA batch takes {duration(before)}, and {duration(after)} once compressed.")
    print(f"Decisions that stay: {kept[0]:.0%} held out, {kept[1]:.0%} from the other source.")


def decisions(outputs):
    """Each image's class, or each passage's nearest other one by its mean hidden state."""
    if outputs.ndim == 2:
        return outputs.argmax(1)
    embeddings = nn.functional.normalize(outputs.mean(1))
    return (embeddings @ embeddings.T).fill_diagonal_(-1).argmax(1)


def svds(*job):
    yield "whitened SVD", partial(by_svd, *job, is_whitened=True)
    yield "SVD", partial(by_svd, *job, is_whitened=False)


def factorizations(*job):
    for kind in ("tucker", "tt", "cp"):
        yield f"TensorLy-Torch, {kind}", partial(by_tensorly_torch, *job, kind, 0)
        yield "the same, small layers kept", partial(by_tensorly_torch, *job, kind, SMALL_LAYER)


def reloaded_outputs(path):
    case = trained_models.minilm(16)
    return case.outputs(load(case.model, path), case.held_out[:1]).numpy()


def reuse():
    """Train a compressed MiniLM further, export it, and reload it in a new process."""
    case = trained_models.minilm(16)
    small, tokens = compress(case.model, 2, layers=case.layers), case.held_out[0]["input_ids"]
    wanted, losses = case.outputs(case.model, case.calibration), []
    optimizer = torch.optim.Adam(small.parameters(), 1e-4)
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(nn.functional.mse_loss(small(**case.calibration[0])[0], wanted))
        losses[-1].backward()
        optimizer.step()
    print(
        f"Ten steps take the training loss from {losses[0].item():.3f} to {losses[-1].item():.3f}."
    )
    free = {"input_ids": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(small, (tokens[:3],), dynamic_shapes=free).module()
    found = case.outputs(small, case.held_out[:1])
    gap = (exported(tokens)[0] - found).abs().max().item()
    print(f"Exported at a batch of 3, it differs by {gap:.1g} at a batch of 16.")
    spawning = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawning) as pool:
        save(small, path := f"{folder}/small.safetensors")
        again = pool.submit(reloaded_outputs, path).result()
    print(f"A new process gives the same bits: {torch.equal(torch.from_numpy(again), found)}.")


def time_side_by_side(title, x, ours, peer, dense, call=lambda layer, x: layer(x)):
    times = best_times(
        [partial(call, layer, x) for layer in (ours, peer, dense) if layer], rounds=3
    )
    cells = list(map(duration, times))
    row(title, cells[0], cells[1] if peer else "", cells[-1])


def by_opt_einsum(layer, factors, batch):
    """The same product with its best order worked out beforehand."""
    inputs, legs = tn.to_einsum(layer.network).split("->")
    rows, columns = legs[: len(factors)], legs[len(factors) :]
    shapes = [*layer.network.inputs.values(), (batch, *factors)]
    equation = f"{inputs},Z{columns}->Z{rows}"
    product = opt_einsum.contract_expression(equation, *shapes, optimize="optimal")
    return lambda x: product(*layer.cores, x.view(-1, *factors)).reshape(x.shape) + layer.bias


def speed():
    import tltorch

    header("Layer and input", "tnlang", "Peer", "Dense")
    with torch.no_grad():
        for outputs, rank in [(384, 96), (1536, 150)]:
            ours = TensorNetworkLinear(384, outputs, tn.formats.tt((outputs, 384), rank))
            peer = nn.Sequential(nn.Linear(384, rank, bias=False), nn.Linear(rank, outputs))
            for count in (16, 1024):
                title = f"{outputs} x 384, rank {rank}, {count:,} tokens"
                time_side_by_side(
                    title, torch.randn(count, 384), ours, peer, nn.Linear(384, outputs)
                )
        for width, side in [(64, 56), (512, 7)]:
            rank = width**2 * 9 // 4 // (2 * width + 6)
            net = tn.formats.cp((width, width, 3, 3), rank)
            ours = TensorNetworkConv2d(width, width, 3, net, padding=1)
            options = {"factorization": "cp", "rank": rank, "implementation": "mobilenet"}
            peer = tltorch.FactorizedConv(width, width, 3, order=2, padding=1, **options)
            peer.reset_parameters()
            for count in (1, 16):
                title = f"CP convolution, {width} channels, {count} x {side} x {side}"
                x, dense = (
                    torch.randn(count, width, side, side),
                    nn.Conv2d(width, width, 3, padding=1),
                )
                time_side_by_side(title, x, ours, peer, dense)
        rows, columns = (32, 32, 30), (8, 8, 6)
        ours = TensorNetworkEmbedding(30720, 384, tn.formats.tt_matrix(rows, columns, 16))
        shapes = {"tensorized_num_embeddings": rows, "tensorized_embedding_dim": columns}
        peer = tltorch.FactorizedEmbedding(30720, 384, auto_tensorize=False, rank=16, **shapes)
        for count in (16, 1024):
            title, tokens = f"train embedding, {count:,} tokens", torch.randint(30720, (count,))
            time_side_by_side(title, tokens, ours, peer, nn.Embedding(30720, 384))
    for factors in [(4, 4, 4, 4), (8, 8, 8, 8)]:
        width = math.prod(factors)
        ours = TensorNetworkLinear(width, width, tn.formats.tt_matrix(factors, factors, 8))
        for count in (64, 640):
            x, peer = (
                torch.randn(count, width, requires_grad=True),
                by_opt_einsum(ours, factors, count),
            )
            torch.testing.assert_close(ours(x), peer(x), atol=1e-4, rtol=0)
            title = f"train matrix of width {width:,}, {count} tokens, with gradients"
            time_side_by_side(title, x, ours, peer, nn.Linear(width, width), training_step)


def training_step(layer, x):
    torch.autograd.backward(layer(x), x.detach())


PARTS = {
    "minilm": partial(compare, "minilm", 2, svds),
    "t5": partial(compare, "t5", 2, svds),
    "gpt2": partial(compare, "gpt2", 2, svds),
    "resnet": partial(compare, "resnet", 4, factorizations),
    "reuse": reuse,
    "speed": speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="by default, all of them")
    for part in parser.parse_args().parts or PARTS:
        PARTS[part]()
        print()


if __name__ == "__main__":
    main()
