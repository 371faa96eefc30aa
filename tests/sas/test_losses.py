"""What makes a training step fast changes neither its loss nor its gradient."""

from types import SimpleNamespace

import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from teachkit.experiments.sas import losses, preset, training
from teachkit.experiments.sas.corpus import IGNORED, Batch


@pytest.mark.parametrize("trains_head", [False, True])
@pytest.mark.parametrize("rows", [4, 1000])
def test_losses_in_chunks_and_their_gradients(language_model, monkeypatch, trains_head, rows):
    for name, value in {"LOGITS": 0, "CPU_LOGITS": 0, "FEWEST_ROWS": rows}.items():
        monkeypatch.setattr(losses, name, value)
    model = language_model(num_hidden_layers=1)
    model.lm_head.requires_grad_(trains_head)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    tokens = torch.randint(1, 50, (2, 9))
    logits = model(tokens).logits
    labels = torch.stack([logits[0].argmax(-1), tokens[1]]).masked_fill(tokens < 10, IGNORED)
    expected = cross_entropy(logits.mT, labels, reduction="none")

    found, right = losses.token_losses(model, Batch(tokens, labels))
    upstream = torch.randn(2, 9)
    assert_close(found, expected)
    assert torch.equal(right.bool(), logits.argmax(-1) == labels)
    assert_close(*(torch.autograd.grad(each, trained, upstream) for each in (found, expected)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("sequences_that_fit", "rows"), [(1, 32), (50, 50), (1000, 128)])
def test_a_card_with_room_takes_more_sequences_at_once(monkeypatch, sequences_that_fit, rows):
    pytest.importorskip("transformers")
    recipe = preset("recall")  # 128 tokens
    card = SimpleNamespace(total_memory=8 * sequences_that_fit * training.kept_bytes(recipe))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: card)
    assert training.rows_at_once(recipe, None, torch.device("cuda")) == rows
    assert training.rows_at_once(recipe, 3, torch.device("cuda")) == 3
