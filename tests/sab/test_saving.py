import shutil
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from teachkit import sab


class Warm(sab.SAB):
    def __init__(self, *sizes, temperature=1.0, **settings):
        super().__init__(*sizes, **settings)
        self.temperature = temperature

    def weigh(self, scores):
        return (scores / self.temperature).softmax(-1)


class NeedsMore(sab.SAB):
    def __init__(self, size):
        super().__init__(3, size, 2)


MODELS = {
    "sab": lambda: sab.SAB(3, 4, 2, k_top=2, k_att=3, score_size=7, mental_updates=False, gradient_floor=0.1),
    "float64": lambda: sab.SAB(3, 4, 2, k_top=None, k_trunc=None).double(),
    "released": lambda: sab.ReleasedSAB(3, 4, 2, mental_updates=False),
    "lstm": lambda: sab.LSTM(3, 4, 2, k_trunc=3),
    "transformer": lambda: sab.Transformer(3, 4, 2, length=9, layers=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_saved_model_comes_back_as_itself(name, tmp_path):
    model = MODELS[name]()
    sab.save(model, tmp_path)
    loaded = sab.load(tmp_path)
    x = torch.randn(2, 9, 3).to(next(model.parameters()))
    assert repr(loaded) == repr(model)
    assert_close(loaded(x).outputs, model(x).outputs, rtol=0, atol=0)
    assert all(weight.requires_grad for weight in loaded.parameters())


def test_budgets_are_saved_as_they_are_now_and_home_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    model = sab.pretrained("copy-100")
    sab.save(model, "~/model")
    model.k_top = 1
    sab.save(model, "~/model")
    assert sab.load(tmp_path / "model").k_top == sab.load("~/model").k_top == 1


def test_a_subclass_comes_back_with_its_class_or_not_at_all(tmp_path):
    sab.save(Warm(3, 4, 2, temperature=0.25), tmp_path)
    loaded = sab.load(tmp_path, model=Warm)
    assert type(loaded) is Warm
    assert loaded.temperature == 0.25
    for wrong in (None, sab.SAB, NeedsMore):
        with pytest.raises(ValueError, match="pass model=Warm"):
            sab.load(tmp_path, model=wrong)


def test_a_model_that_would_come_back_changed_is_not_saved(tmp_path):
    hooked = sab.SAB(3, 4, 2)
    hooked.score_query.register_forward_hook(lambda _, __, query: 50 * query)
    normed = sab.SAB(3, 4, 2)
    nn.utils.spectral_norm(normed.cell, "weight_hh")
    for model in (hooked, normed, NeedsMore(4)):
        with pytest.raises(ValueError, match="would not load as itself"):
            sab.save(model, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file", ["model.safetensors", "checkpoint.safetensors"])
def test_a_training_run_is_not_overwritten(tmp_path, file):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "v1" / file, tmp_path)
    with pytest.raises(ValueError, match="holds a training run"):
        sab.save(sab.SAB(3, 4, 2), tmp_path)
