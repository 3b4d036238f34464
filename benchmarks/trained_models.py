"""Pretrained models from the Hugging Face hub, each with inputs to calibrate on and to test on.

The text is Python's reference manual, and scikit-learn's descriptions of its data sets. The
photographs are those that come with scikit-image and scikit-learn.
"""

from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

import numpy as np
import skimage.data
import sklearn.datasets
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn

TOKENS, PIXELS = 64, 224
SEEN_PHOTOGRAPHS = [
    "astronaut",
    "coffee",
    "china",
    "camera",
    "immunohistochemistry",
    "brick",
    "moon",
    "page",
]
OTHER_PHOTOGRAPHS = [
    "chelsea",
    "rocket",
    "flower",
    "coins",
    "hubble_deep_field",
    "grass",
    "clock",
    "text",
]


class Case(NamedTuple):
    model: nn.Module
    layers: list[str]
    calibration: list
    # New inputs from the calibration's source, and inputs from another source.
    held_out: list
    foreign: list

    def outputs(self, model, batches):
        """The last hidden states, or the logits."""
        with torch.no_grad():
            results = [model(**x) if isinstance(x, dict) else model(x) for x in batches]
        return torch.cat([y if isinstance(y, torch.Tensor) else y[0] for y in results])


def text_case(name, layers, sequences):
    model = transformers.AutoModel.from_pretrained(name).eval()
    model.config.use_cache = False
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def tokenized(texts):
        paragraphs = [part.split() for text in texts for part in text.split("\n\n")]
        text = " ".join(dict.fromkeys(" ".join(words) for words in paragraphs if len(words) > 15))
        words = text.split()
        passages = [" ".join(words[n : n + TOKENS]) for n in range(0, len(words) - TOKENS, TOKENS)]
        return torch.tensor(tokenizer(passages, truncation=True, max_length=TOKENS).input_ids)

    def batches(ids, count):
        chosen = ids[torch.randperm(len(ids), generator=torch.Generator().manual_seed(0))[:count]]
        keys = ["input_ids"] + ["decoder_input_ids"] * model.config.is_encoder_decoder
        return [dict.fromkeys(keys, batch) for batch in chosen.split(16)]

    manual = tokenized(topics.values())
    split = len(manual) * 4 // 5
    pages = sorted((Path(sklearn.datasets.__file__).parent / "descr").glob("*.rst"))
    other = tokenized(page.read_text(encoding="utf-8") for page in pages)
    return Case(
        model,
        layers,
        batches(manual[:split], sequences),
        batches(manual[split:], 64),
        batches(other, 64),
    )


def minilm(sequences=384):
    return text_case("sentence-transformers/all-MiniLM-L6-v2", ["encoder"], sequences)


def t5(sequences=128):
    layers = ["*Attention.[qkvo]", "*DenseReluDense"]
    return text_case("google-t5/t5-small", layers, sequences)


def gpt2(sequences=128):
    return text_case("openai-community/gpt2", ["h"], sequences)


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = normalized_convolution(inputs, outputs, 3, stride)
        self.conv2, self.bn2 = normalized_convolution(outputs, outputs, 3, 1)
        shortcut = normalized_convolution(inputs, outputs, 1, stride) if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


class ResNet18(nn.Module):
    """With the names of timm's checkpoints."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = normalized_convolution(3, 64, 7, 2)
        self.layer1, self.layer2, self.layer3, self.layer4 = [
            nn.Sequential(Residual(max(width // 2, 64), width), Residual(width, width))
            for width in (64, 128, 256, 512)
        ]
        self.fc = nn.Linear(512, 1000)

    def forward(self, x):
        x = torch.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def normalized_convolution(inputs, outputs, size, stride):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def crops(names, count, seed):
    """Random squares of a third to all of a photograph's shorter side, as ImageNet models take."""
    rng, images = np.random.default_rng(seed), []
    for name in names:
        if hasattr(skimage.data, name):
            pixels = getattr(skimage.data, name)()
        else:
            pixels = sklearn.datasets.load_sample_image(f"{name}.jpg")
        images.append(
            torch.tensor(np.atleast_3d(pixels) / 255).float().movedim(2, 0).expand(3, -1, -1)
        )
    squares = []
    for number in rng.permutation(count):
        image = images[number % len(images)]
        side = int(min(image.shape[1:]) * rng.uniform(1 / 3, 1))
        top, left = rng.integers(np.array(image.shape[1:]) - side + 1)
        square = image[None, :, top : top + side, left : left + side]
        squares.append(nn.functional.interpolate(square, PIXELS, mode="bilinear", antialias=True))
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return list(((torch.cat(squares) - mean) / deviation).split(16))


def resnet(count=128):
    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    layers = [name for name, layer in model.named_modules() if isinstance(layer, nn.Conv2d)]
    held_out, foreign = crops(SEEN_PHOTOGRAPHS, 64, 1), crops(OTHER_PHOTOGRAPHS, 64, 2)
    return Case(model, layers, crops(SEEN_PHOTOGRAPHS, count, 0), held_out, foreign)
