import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest

import tnlang as tn

torch = pytest.importorskip("torch")
import safetensors.torch  # noqa: E402
from torch import nn  # noqa: E402

from tests.torch_layers.models import LanguageModel, image_model, random, sentences  # noqa: E402
from tnlang.torch import TensorNetworkLinear, compress, load, save  # noqa: E402

ROOT = Path(__file__).parents[2]
IN_A_NEW_PROCESS = """
import sys, torch
from tests.torch_layers.models import *
from tnlang.torch import load
words, pictures = load(LanguageModel(1), sys.argv[1]), load(image_model(1), sys.argv[2])
torch.save([words.eval()(sentences(5)), pictures.eval()(random(3, 3, 12, 12))], sys.argv[3])
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    small, path = compress(LanguageModel().eval(), 2), tmp_path_factory.mktemp("saved") / "words"
    save(small, path)
    return small, path


def test_a_new_process_gets_the_same_bits(saved, tmp_path):
    (words, path), pictures = saved, compress(image_model().eval(), 3)
    save(pictures, tmp_path / "pictures")
    paths = [path, tmp_path / "pictures", tmp_path / "outputs"]
    subprocess.run([sys.executable, "-c", IN_A_NEW_PROCESS, *paths], check=True, cwd=ROOT)
    wanted = [words(sentences(5)), pictures(random(3, 3, 12, 12))]
    torch.testing.assert_close(torch.load(paths[-1]), wanted, rtol=0, atol=0)


def test_ties_and_dtypes_are_kept_and_the_file_can_be_written_over(saved, tmp_path):
    small, path = copy.deepcopy(saved[0]).bfloat16(), tmp_path / "half"
    save(small, path)
    again = load(load(LanguageModel(1), saved[1]), path)
    path.write_bytes(b"")
    assert again.offset.dtype == torch.bfloat16
    assert again.head.cores[0] is again.words.cores[0]
    torch.testing.assert_close(again.state_dict(), small.state_dict(), rtol=0, atol=0)


def test_a_single_layer_with_any_spec(tmp_path):
    net = tn.parse("leg i, j : 6; edge r : 2; node U(i, r); node V(j, r) = U; node g(j) ~ normal")
    layer = TensorNetworkLinear(6, 6, net)
    save(layer, tmp_path / "layer")
    assert torch.equal(load(nn.Linear(6, 6), tmp_path / "layer")(random(2, 6)), layer(random(2, 6)))


def test_a_file_of_format_1_opens():
    model = load(stored_model(), ROOT / "tests/fixtures/layers-1.safetensors")
    wanted = [0.330077, -0.293114, -0.383836, 0.253124]
    assert model(torch.tensor([[0, 3, 8, 5]])).flatten().tolist() == pytest.approx(wanted, abs=1e-5)


def stored_model():
    return nn.Sequential(
        nn.Embedding(9, 8, padding_idx=0),
        nn.Conv1d(4, 8, 3, stride=2),
        nn.Flatten(),
        nn.Linear(24, 4),
    )


def changed(name, module):
    model = LanguageModel(1)
    setattr(model, name, module)
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: LanguageModel(hidden=40), r"layer 'mix' is .*out_features=48.* model's .*=40"),
        (lambda: changed("head", nn.ReLU()), "layer 'head' is linear.* the model's is ReLU"),
        (lambda: changed("words", nn.Embedding(101, 32)), "layer 'words'.*padding_idx=None"),
        (lambda: changed("extra", nn.LayerNorm(3)), r"weight of layer 'extra' it has nothing"),
        (image_model, "a layer 'words', and the model has none"),
    ],
)
def test_another_model_is_refused_and_left_as_it_was(saved, model, message):
    model = model()
    modules, state = list(model.modules()), copy.deepcopy(model.state_dict())
    with pytest.raises(tn.DataError, match=message):
        load(model, saved[1])
    assert list(model.modules()) == modules
    torch.testing.assert_close(model.state_dict(), state, rtol=0, atol=0)


def rewritten(path, **changes):
    with safetensors.safe_open(path, "pt") as file:
        metadata = {key: changes.get(key, str)(text) for key, text in file.metadata().items()}
    return safetensors.torch.save(safetensors.torch.load_file(path), metadata)


def with_specs(spec):
    return lambda text: json.dumps(
        {n: layer | {"spec": spec} for n, layer in json.loads(text).items()}
    )


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (lambda path: path.read_bytes()[:-9], "cut short, damaged"),
        (lambda _: safetensors.torch.save({"a": random(2)}), "plain safetensors file"),
        (lambda path: rewritten(path, tnlang_layers_format=lambda _: "2"), "upgrade tnlang"),
        (lambda path: rewritten(path, layers=with_specs("leg")), "spec of its layer 'words'"),
        (lambda path: rewritten(path, layers=with_specs("node A()")), "cores of its layer 'words'"),
    ],
)
def test_bad_files(saved, tmp_path, contents, message):
    (tmp_path / "bad").write_bytes(contents(saved[1]))
    with pytest.raises(tn.DataError, match=message):
        load(LanguageModel(), tmp_path / "bad")
