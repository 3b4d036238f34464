import copy
import math
import pickle
from collections import namedtuple

import pytest

import tnlang as tn

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn.utils import prune  # noqa: E402

from tests.torch_layers.models import (  # noqa: E402
    LanguageModel,
    error_of,
    image_model,
    random,
    sentences,
    size_of,
)
from tnlang.torch import TensorNetworkEmbedding, TensorNetworkLinear, compress  # noqa: E402
from tnlang.torch.compression import tuning, weights  # noqa: E402
from tnlang.torch.compression.structures import fitted  # noqa: E402


def rows_of(small):
    return {row.layer: row for row in small.compression_report}


def test_one_layer_comes_close_to_the_best_of_its_rank_for_its_outputs():
    torch.manual_seed(0)
    layer, mixing = nn.Linear(40, 30, bias=False), 0.9 ** torch.arange(40)[:, None] * random(40, 40)
    inputs, new = random(2500, 40, seed=1).split(2000)
    small = compress(layer, 2, (inputs @ mixing).split(50))
    assert small.network.size_values["R"] == 8
    spectrum = torch.linalg.svdvals(mixing @ layer.weight.T)
    best = (spectrum[8:].norm() / spectrum.norm()).item()
    assert error_of(small, layer, new @ mixing) < 1.07 * best
    assert small.compression_report.error == pytest.approx(best, rel=0.15)
    assert error_of(compress(layer, 2), layer, new @ mixing) > 1.5 * best


def test_without_calibration_a_layer_gets_its_svd():
    layer = nn.Linear(40, 30, dtype=torch.float64)
    small, spectrum = compress(layer, 2), torch.linalg.svdvals(layer.weight)
    best = (spectrum[8:].norm() / spectrum.norm()).item()
    found = ((small.weight - layer.weight).norm() / layer.weight.norm()).item()
    assert found == pytest.approx(best, rel=2e-3)
    assert small.compression_report[0].error == pytest.approx(found)
    assert torch.equal(small.bias, layer.bias)


class TwoBranches(nn.Module):
    def __init__(self):
        super().__init__()
        self.loud, self.quiet, self.unused = (nn.Linear(32, 32) for _ in range(3))

    def forward(self, x):
        return {"sum": self.loud(x) + 1e-3 * self.quiet(x), "count": torch.tensor(len(x))}


def test_the_budget_goes_where_the_output_needs_it():
    rows = rows_of(compress(TwoBranches(), 1.7, [{"x": random(64, 32)}]))
    assert rows["loud"].structure == "kept"
    assert rows["quiet"].after < 250
    assert rows["unused"].before / rows["unused"].after == pytest.approx(1.7, rel=0.1)


@pytest.mark.parametrize(
    ("net", "structure"),
    [
        (tn.formats.cp((24, 24, 9), 20), "CP"),
        (tn.formats.tucker((24, 24, 9), (9, 9, 9)), "Tucker"),
        # CP and Tucker hold this one too, but are slower.
        (tn.formats.cp((24, 24, 9), 2), "two factors"),
    ],
)
def test_a_kernel_gets_the_structure_that_it_has(net, structure):
    layer = nn.Conv2d(24, 24, 3)
    layer.weight.data.view(24, 24, 9).copy_(torch.tensor(tn.compile(net)(tn.random_arrays(net))))
    small = compress(layer, 4)
    assert small.compression_report[0].structure.startswith(structure)
    assert error_of(small, layer, random(2, 24, 8, 8)) < 0.02


def test_a_copy_meets_the_ratio_and_the_model_is_untouched():
    model, images = image_model().train(), random(40, 3, 12, 12)
    model[1].eval()
    model[3].weight.requires_grad_(False)
    before, state, notes = copy.deepcopy(model), torch.get_rng_state(), set()
    small = compress(model, 3, images, progress=lambda progress: notes.add(progress.note))
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert torch.equal(state, torch.get_rng_state())
    assert all(parameter.grad is None for parameter in [*model.parameters(), *small.parameters()])
    assert not {p.data_ptr() for p in small.parameters()} & {
        p.data_ptr() for p in model.parameters()
    }
    assert [m.training for m in small] == [m.training for m in model]
    assert not any(core.requires_grad for core in small[3].cores)
    assert notes == {"measure", "choose", "fit", "tune"}

    norms = size_of(model[1])
    assert (
        3
        <= (size_of(model) - norms) / (size_of(small) - norms)
        == small.compression_report.ratio
        < 3.3
    )
    new, plain = random(40, 3, 12, 12, seed=1), compress(model, 3).eval()
    assert error_of(small.eval(), model.eval(), new) < 0.7 * error_of(plain, model, new)
    assert torch.equal(pickle.loads(pickle.dumps(small))(new), small(new))
    assert str(small.compression_report).splitlines()[-1].startswith("all")


@pytest.fixture(scope="module")
def language():
    model = LanguageModel().eval()
    return model, compress(model, 3, [(batch,) for batch in sentences(64).split(16)])


def test_ties_hold_and_weights_can_be_read(language):
    model, small = language
    assert small.head.cores is small.words.cores
    assert isinstance(small.words, TensorNetworkEmbedding)
    assert isinstance(small.block.self_attn.out_proj, TensorNetworkLinear)
    assert small.mix.weight.shape == model.mix.weight.shape
    assert small.mix.nf == model.mix.nf
    assert torch.equal(small.words(torch.tensor(0)), model.words.weight[0])
    assert "words = head" in rows_of(small)
    new = sentences(32, seed=1)
    assert error_of(small, model, new) < 0.8 * error_of(compress(model, 3), model, new)


def test_the_result_trains_and_exports(language):
    small, tokens = copy.deepcopy(language[1]), sentences(8)
    optimizer, losses = torch.optim.Adam(small.parameters(), 0.01), []
    for _ in range(15):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(small(tokens).mT, tokens.roll(1, 1)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 2
    assert all(parameter.grad is not None for parameter in small.parameters())
    table = torch.compile(lambda: small.words.weight, fullgraph=True, backend="eager")()
    assert torch.equal(table, small.words.weight)
    free = {"tokens": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(small, (tokens,), dynamic_shapes=free).module()
    torch.testing.assert_close(exported(sentences(3)), small(sentences(3)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_dtypes_and_gradient_modes(dtype, mode):
    model = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.Linear(32, 16)).to(dtype)
    with mode():
        x = (random(4, 2) @ random(2, 16)).to(dtype)
        small = compress(model, 2, iter([x, x.flip(0) * 1.1]))
    assert {parameter.dtype for parameter in small.parameters()} == {dtype}
    assert error_of(small, model, x) < 0.2


def test_a_model_that_mixes_rows_gets_whole_batches():
    seen = []
    model = nn.Sequential(nn.Linear(16, 16), nn.GRU(16, 4))  # its first axis is time
    model[0].register_forward_pre_hook(lambda _, inputs: seen.append(len(inputs[0])))
    small = compress(model, 2, [random(8, 3, 16)])
    assert sum(length != 8 for length in seen) == 8
    assert small.compression_report.error is None
    small(random(5, 16))
    assert seen[-1] == 5


def test_with_no_time_there_is_still_a_model():
    model, notes, calls = image_model(), [], []
    model.register_forward_pre_hook(lambda *_: calls.append(1))
    batches = random(400, 3, 12, 12).split(1)
    small = compress(model, 3, batches, time_limit=0, progress=notes.append)
    assert len(calls) < 50
    assert small.compression_report.ratio >= 3
    assert [progress.note for progress in notes if progress.note in ("measure", "tune")] == [
        "measure"
    ] * 2


def test_an_unfinished_fit_gives_way_to_the_svd(monkeypatch):
    monkeypatch.setattr(weights, "_SWEEPS", 0)
    torch.manual_seed(0)
    layer = nn.Conv2d(32, 32, 3)
    (row,) = compress(layer, 3).compression_report
    assert row.structure.startswith("two factors")


def test_cp_has_no_large_terms_that_cancel():
    weight = random(24, 24, 9).double().numpy()
    fit = fitted(weight, tn.formats.cp(weight.shape, 50), 80, 0, math.inf)
    sizes = math.prod((array**2).sum(0) for array in fit.arrays.values())
    assert sizes.sum() < 20 * (weight**2).sum()


def test_tuning_gains_and_can_be_interrupted(monkeypatch):
    def interrupt(progress):
        if progress.note == "tune" and progress.done == 40:
            raise KeyboardInterrupt

    model, new = LanguageModel().eval(), sentences(200, seed=1)
    tuned = compress(model, 4, sentences(256), progress=interrupt)
    assert tuned.compression_report.error == pytest.approx(error_of(tuned, model, new), rel=0.1)
    monkeypatch.setattr(tuning, "_RATE", 0)
    assert error_of(tuned, model, new) < 0.95 * error_of(
        compress(model, 4, sentences(256)), model, new
    )


class Masking(nn.Module):
    def __init__(self, fill):
        super().__init__()
        self.layer, self.fill = nn.Linear(24, 24), fill
        self.steps = [self.layer]

    def forward(self, x):
        return self.steps[0](x.rows).masked_fill(torch.arange(24) > 17, self.fill)


@pytest.mark.parametrize("fill", [-1e4, -torch.inf, torch.finfo().min])
def test_the_reported_error_is_that_of_new_inputs(fill):
    batch, model = namedtuple("Batch", "rows"), Masking(fill)
    small, new = compress(model, 4, [(batch(random(160, 24)),)]), batch(random(200, 24, seed=1))
    error = error_of(lambda x: small(x)[:, :18], lambda x: model(x)[:, :18], new)
    assert 0.3 < small.compression_report.error == pytest.approx(error, rel=0.15)


def test_the_budget_is_used_where_all_ranks_gain_alike():
    layer = nn.Linear(64, 64, bias=False)
    layer.weight.data = torch.eye(64)
    assert compress(layer, 2).compression_report.ratio == 2


def test_models_that_are_hard_to_copy_or_to_read():
    model = nn.Sequential(*[nn.Linear(16, 16) for _ in range(3)])
    prune.l1_unstructured(model[0], "weight", 0.3)
    nn.utils.parametrizations.spectral_norm(model[1])
    before = copy.deepcopy(model.state_dict())
    assert isinstance(compress(model, 2, random(9, 16))[2], TensorNetworkLinear)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with torch.inference_mode():
        frozen = nn.Linear(16, 16)
    assert compress(frozen, 2, random(9, 16)).compression_report.ratio >= 2


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def odd_model():
    model = nn.Sequential(
        nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 16)), Doubled(16, 16), nn.Linear(16, 16)
    )
    model[2].weight = model[1].weight
    return model.append(nn.utils.parametrizations.weight_norm(nn.Linear(16, 16)))


@pytest.mark.parametrize(
    ("layers", "names"), [("0.1", ["0.1"]), (["0"], ["0.0", "0.1"]), ("*.0", ["0.0"])]
)
def test_layers_are_picked_by_name(layers, names):
    small = compress(odd_model(), 2, layers=layers)
    assert [n for n, m in small.named_modules() if isinstance(m, TensorNetworkLinear)] == names


def test_layers_that_would_change_their_meaning_are_left_out():
    rows = rows_of(compress(odd_model(), 2))
    assert [rows[name].structure for name in "123"] == [
        "left out: it has a forward of its own",
        "left out: it is tied to 1.weight, which cannot be replaced",
        "left out: it holds more than a weight and a bias",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ratio": 0.5}, "ratio must be a number of at least 1"),
        ({"ratio": 50}, "allow at most 5.66"),
        ({"layers": "0.11"}, "no module '0.11'; did you mean '0.1'"),
        ({"layers": ["1"]}, "layer '1' cannot be compressed"),
        ({"calibration": []}, "one or more of the model's inputs"),
        ({"calibration": ["some text"]}, "one or more of the model's inputs"),
        ({"calibration": [(random(2, 16), random(2))]}, "fails on an item of calibration"),
        ({"calibration": [random(2, 16) * torch.nan]}, "holds NaN"),
        ({"model": nn.ReLU()}, "no linear, convolution or embedding layer"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(tn.DataError, match=message):
        compress(**{"model": odd_model(), "ratio": 2} | options)
