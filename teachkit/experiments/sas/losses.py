"""The two training signals: the language model's own loss (SAS), and dense attention (SeerAttention-R)."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from teachkit.experiments.sas.corpus import IGNORED, Batch
from teachkit.sas.baselines import distillation_loss
from teachkit.sas.hf.reading import Reading

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle

LOGITS = 2**27  # how many exist at a time: all of them would take 20 GB at Qwen3's 32K


def token_losses(model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each label's loss in nats, and whether it was the likeliest token: [batch, time], 0 where there is none."""
    labelled = batch.labels != IGNORED
    hidden = model.base_model(input_ids=batch.tokens, use_cache=False).last_hidden_state[labelled]

    def judge(hidden: Tensor, labels: Tensor) -> Tensor:
        logits = model.get_output_embeddings()(hidden).float()
        return torch.stack([cross_entropy(logits, labels, reduction="none"), logits.argmax(-1) == labels], -1)

    size = LOGITS // model.config.vocab_size
    chunks = list(zip(hidden.split(size), batch.labels[labelled].split(size), strict=True))
    judged = torch.cat(
        [checkpoint(judge, *chunk, use_reentrant=False) if len(chunks) > 1 else judge(*chunk) for chunk in chunks]
    )
    losses, right = judged.new_zeros(*labelled.shape, 2).index_put((labelled,), judged).unbind(-1)
    return losses, right


def predict(handle: "Handle", batch: Batch, weight: float) -> Tensor:
    """Adds the gradient of weight × the summed next-token loss, and returns that."""
    with handle.using(mode="gated"):
        loss = token_losses(handle.model, batch)[0].sum() * weight
    with torch.autocast(loss.device.type, enabled=False):
        loss.backward()
    return loss.detach()


def distil(handle: "Handle", batch: Batch, weight: float) -> Tensor:
    """The same for the KL divergence, summed over layers, on the labelled queries in each row's second half."""
    index, labelled = torch.arange(1, batch.tokens.shape[1] + 1, device=batch.tokens.device), batch.labels != IGNORED
    lengths = (labelled * index).amax(1, keepdim=True)
    shares = (labelled & (index > lengths // 2)).float()
    shares *= weight * labelled.sum(1, keepdim=True) / shares.sum(1, keepdim=True).clamp(min=1)
    first, losses = int((shares.sum(0) > 0).byte().argmax()), []

    @torch.enable_grad()
    def imitate(layer: Reading) -> None:
        """A layer's loss reaches its own selector alone, so nothing is kept for later."""
        for chunk in layer.chunks(by_token=True, first=first):
            divergence = distillation_loss(layer.scores(chunk), *layer.up_to(chunk), handle.block_size, handle.pinned)
            loss = (divergence.mean(1) * shares[:, chunk]).sum()
            loss.backward(retain_graph=True)
            losses.append(loss.detach())

    with handle.using(imitate, mode="dense"), torch.no_grad():
        handle.model.base_model(input_ids=batch.tokens, use_cache=False)
    return torch.stack(losses).sum()
