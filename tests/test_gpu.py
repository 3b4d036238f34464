"""These run only where PyTorch finds a CUDA device."""

import copy

import numpy as np
import pytest

import tnlang as tn

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

from tests.torch_layers import models  # noqa: E402
from tnlang.torch import compress, load, save  # noqa: E402

RING = tn.formats.ring((5, 6, 7, 4), rank=3)


def on_gpu(library, array):
    if library == "torch":
        return torch.tensor(array, device="cuda")
    return pytest.importorskip(library).asarray(array)


def as_numpy(array):
    return (
        array.cpu().numpy()
        if isinstance(array, torch.Tensor)
        else getattr(array, "get", array.__array__)()
    )


@pytest.mark.parametrize("library", ["torch", "cupy", "jax.numpy"])
@pytest.mark.parametrize("memory_limit", [None, 16_000])
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (1e-30, 1e-30, 1e30, 1e30)])
def test_programs(library, memory_limit, sizes):
    arrays = tn.random_arrays(RING)
    given = {
        n: on_gpu(library, np.float32(a * s))
        for (n, a), s in zip(arrays.items(), sizes, strict=True)
    }
    found, wanted = tn.compile(RING, memory_limit=memory_limit)(given), tn.compile(RING)(arrays)
    assert type(found) is type(given["G[1]"])
    assert np.linalg.norm(as_numpy(found) - wanted) < 2e-3 * np.linalg.norm(wanted)


def test_fitting_takes_a_tensor_from_the_gpu():
    assert tn.fit(on_gpu("torch", np.ones((4, 5))), tn.formats.cp((4, 5), 1)).error < 1e-12


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.memory = (
            torch.nn.Embedding(101, 32),
            torch.nn.LSTM(32, 8, batch_first=True),
        )

    def forward(self, tokens):
        return self.memory(self.words(tokens))[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("build", [models.LanguageModel, models.image_model, Recurrent])
def test_compressing_saving_and_capturing(build, dtype, tmp_path):
    inputs = (
        models.random(64, 3, 12, 12).to(dtype)
        if build is models.image_model
        else models.sentences(64)
    )
    model = build().eval().to("cuda", dtype)
    small, x = compress(model, 3, inputs), inputs.cuda()
    assert {(p.device.type, p.dtype) for p in small.parameters()} == {("cuda", dtype)}
    on_cpu = compress(copy.deepcopy(model).cpu(), 3, inputs).cuda()
    assert models.error_of(small, model, x) < 1.2 * models.error_of(on_cpu, model, x)

    save(small, tmp_path / "small")
    again = load(build().eval().cuda(), tmp_path / "small")
    with torch.no_grad():
        wanted, graph = small(x), torch.cuda.CUDAGraph()
        assert torch.equal(again(x), wanted)
        with torch.cuda.graph(graph):
            found = again(x)
        graph.replay()
    torch.testing.assert_close(found, wanted)
