"""Train a digit classifier, replace its large layer by a searched network, and fine-tune it.

A train-matrix layer of the same size stands beside it. Needs the `torch` and `sklearn` extras.
"""

import argparse
import copy

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tnlang as tn
from tnlang.torch import TensorNetworkLinear, compress_linear

LARGE_LAYER = 2
COMPRESSION = 10


def digits(seed):
    images, labels = load_digits(return_X_y=True)
    parts = train_test_split(images / 16, labels, test_size=0.3, stratify=labels, random_state=seed)
    train_x, test_x, train_y, test_y = map(torch.tensor, parts)
    return (train_x.float(), train_y), (test_x.float(), test_y)


def train(classifier, data, epochs, rate):
    images, labels = data
    optimizer = torch.optim.Adam(classifier.parameters(), rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for batch in torch.randperm(len(labels)).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(classifier(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()


@torch.no_grad()
def accuracy(classifier, data):
    images, labels = data
    return 100 * (classifier(images).argmax(1) == labels).float().mean().item()


def largest_train_matrix(factors, budget):
    rank = 1
    while tn.formats.tt_matrix(factors, factors, rank + 1).num_parameters <= budget:
        rank += 1
    return tn.formats.tt_matrix(factors, factors, rank)


def compare(seed, factors=(4, 4, 4, 4), epochs=30, time_limit=None):
    """For each kind of layer: parameters, weight error, and accuracy before and after tuning."""
    torch.manual_seed(seed)
    training, test = digits(seed)
    width = int(np.prod(factors))
    classifier = torch.nn.Sequential(
        torch.nn.Linear(64, width),
        torch.nn.ReLU(),
        torch.nn.Linear(width, width),
        torch.nn.ReLU(),
        torch.nn.Linear(width, 10),
    )
    train(classifier, training, epochs, rate=3e-3)

    dense = classifier[LARGE_LAYER]
    weight = dense.weight.detach()
    train_matrix = largest_train_matrix(factors, weight.numel() // COMPRESSION)
    options = {"seed": seed, "time_limit": time_limit}
    fitted = tn.fit(weight.numpy(), train_matrix, **options)
    layers = {
        "dense": dense,
        "searched": compress_linear(dense, budget=train_matrix.num_parameters, **options),
        "train matrix": TensorNetworkLinear.from_model(fitted, dense.bias),
    }
    rows = {}
    for name, layer in layers.items():
        # The dense layer is tuned too, so that the extra epochs favour no one.
        candidate = copy.deepcopy(classifier)
        candidate[LARGE_LAYER] = copy.deepcopy(layer)
        parameters = sum(p.numel() for p in layer.parameters()) - width
        error = ((layer.weight - weight).norm() / weight.norm()).item()
        before = accuracy(candidate, test)
        train(candidate, training, epochs // 3, rate=1e-3)
        rows[name] = (parameters, error, before, accuracy(candidate, test))
    return rows


def show(seed, name, row):
    print("{:>4}  {:<12} {:>10.0f} {:>12.3f} {:>8.2f} {:>7.2f}".format(seed, name, *row))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs to make")
    parser.add_argument("--quick", action="store_true", help="a tiny classifier, barely trained")
    options = parser.parse_args()
    settings = {"factors": (4, 4, 4), "epochs": 3, "time_limit": 0.3} if options.quick else {}

    print("seed  layer        parameters weight error accuracy   tuned")
    runs = []
    for seed in range(options.seeds):
        runs.append(compare(seed, **settings))
        for name, row in runs[-1].items():
            show(seed, name, row)
    if len(runs) > 1:
        for name in runs[0]:
            show("mean", name, np.mean([run[name] for run in runs], axis=0))


if __name__ == "__main__":
    main()
