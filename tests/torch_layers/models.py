"""Small models with the features of real ones."""

import torch
from torch import nn


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def sentences(count, seed=0):
    """Some of the 101 tokens are far more common than others."""
    shares = torch.rand(count, 6, generator=torch.Generator().manual_seed(seed))
    return (101 * shares**5).long()


def size_of(module):
    return sum(parameter.numel() for parameter in module.parameters())


@torch.no_grad()
def error_of(small, model, inputs):
    wanted = model(inputs).double()
    return ((small(inputs) - wanted).norm() / wanted.norm()).item()


def image_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 32, (3, 5), stride=2, groups=2, bias=False),
        nn.Flatten(2),
        nn.Conv1d(32, 24, 3, dilation=2),
        nn.AdaptiveAvgPool1d(2),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(48, 10),
    )


class Conv1D(nn.Module):
    """A linear layer that stores its weight transposed, as GPT-2's does."""

    def __init__(self, outputs, inputs):
        super().__init__()
        self.nf = outputs
        self.weight = nn.Parameter(torch.randn(inputs, outputs) / inputs**0.5)
        self.bias = nn.Parameter(torch.randn(outputs))

    def forward(self, x):
        return x @ self.weight + self.bias


class LanguageModel(nn.Module):
    """The head is tied to the embedding, and the block reads its layers' weights itself."""

    def __init__(self, seed=0, hidden=48):
        super().__init__()
        torch.manual_seed(seed)
        self.words = nn.Embedding(101, 32, padding_idx=0)
        self.words.weight.data[0] = 1
        self.block = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
        self.mix, self.back = Conv1D(hidden, 32), nn.Linear(hidden, 32)
        self.head = nn.Linear(32, 101)
        self.head.weight = self.words.weight
        self.register_buffer("offset", torch.linspace(-1, 1, 101), persistent=False)

    def forward(self, tokens):
        return self.head(self.back(self.mix(self.block(self.words(tokens))).tanh())) + self.offset
