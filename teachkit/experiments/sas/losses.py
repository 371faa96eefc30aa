"""The two training signals: the language model's own loss (SAS), and dense attention (SeerAttention-R)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

from teachkit import sas
from teachkit.experiments.sas.corpus import IGNORED, Batch
from teachkit.sas.baselines import distillation_loss

LOGITS = 2**27  # how many exist at a time: all of them would take 20 GB at Qwen3's 32K
CPU_LOGITS = 2**22  # a CPU is faster with chunks that stay in its cache
FEWEST_ROWS = 128  # of a chunk, since each chunk reads all the head's weights
HELD_OUT_TOKENS = 4096  # in one forward pass, unless a sequence is longer


def token_losses(model: Any, batch: Batch) -> tuple[Tensor, Tensor]:
    """Each label's loss in nats, and whether it was the likeliest token: [batch, time], 0 where there is no label."""
    labelled = (batch.labels != IGNORED).nonzero(as_tuple=True)  # this waits for a GPU, so it comes before the pass
    hidden = model.base_model(input_ids=batch.tokens, use_cache=False).last_hidden_state[labelled]  # [labels, hidden]
    judged = judge_in_chunks(model, hidden, batch.labels[labelled])
    losses, right = judged.new_zeros(*batch.labels.shape, 2).index_put(labelled, judged).unbind(-1)
    return losses, right


def judge_in_chunks(model: Any, hidden: Tensor, labels: Tensor) -> Tensor:
    """`judge` for any number of labels. Only one chunk's logits exist at a time, in the backward pass too."""
    head = model.get_output_embeddings()
    trains_head = torch.is_grad_enabled() and any(weight.requires_grad for weight in head.parameters())
    logits = CPU_LOGITS if hidden.is_cpu and not trains_head else LOGITS
    rows = max(logits // model.config.vocab_size, FEWEST_ROWS)
    chunks = list(zip(hidden.split(rows), labels.split(rows), strict=True))
    if len(chunks) > 1 and trains_head:
        return torch.cat([checkpoint(judge, head, *chunk, use_reentrant=False) for chunk in chunks])
    if len(chunks) > 1 and hidden.requires_grad:
        return torch.cat([judge_with_slope(head, *chunk) for chunk in chunks])
    return torch.cat([judge(head, *chunk) for chunk in chunks])


def judge(head: nn.Module, hidden: Tensor, labels: Tensor) -> Tensor:
    """Each label's loss, and whether it was the likeliest token: [labels, 2]."""
    logits = head(hidden).float()
    loss = cross_entropy(logits, labels, reduction="none")
    return torch.stack([loss, logits.argmax(-1) == labels], -1)


def judge_with_slope(head: nn.Module, hidden: Tensor, labels: Tensor) -> Tensor:
    """`judge` for a frozen head, with logits that are neither kept nor made twice.

    A label's loss depends on its own hidden state alone, so that gradient can be taken at once.
    """
    fixed = hidden.detach().requires_grad_()
    loss, right = judge(head, fixed, labels).unbind(-1)
    (slope,) = torch.autograd.grad(loss.sum(), fixed)  # [labels, hidden]
    change = ((hidden - fixed.detach()).float() * slope).sum(-1)  # 0, with the loss's gradient
    return torch.stack([loss.detach() + change, right.detach()], -1)


@torch.no_grad()
def held_out_losses(model: Any, examples: list[Batch]) -> tuple[Tensor, Tensor]:
    """Each example's mean loss, and its accuracy."""
    rows = max(1, HELD_OUT_TOKENS // max(len(each.tokens) for each in examples))
    means = []
    for start in tqdm(range(0, len(examples), rows), "held out", leave=False, disable=None, unit="batch", delay=5):
        batch = Batch.of(examples[start : start + rows], model.device)
        sums = torch.stack(token_losses(model, batch)).sum(2)  # [2, batch]
        means.append(sums / (batch.labels != IGNORED).sum(1))
    losses, accuracies = torch.cat(means, 1).cpu()
    return losses, accuracies


def validate(model: Any, examples: list[Batch]) -> dict[str, float]:
    losses, accuracies = held_out_losses(model, examples)
    return {"loss": float(f"{losses.mean():.5g}"), "accuracy": float(f"{accuracies.mean():.5g}")}


def predict(handle: "sas.Handle", batch: Batch, weight: float) -> Tensor:
    """SAS's signal: `weight` times the summed next-token loss. Its gradient is added to the parameters'."""
    with handle.using(mode="gated"):
        losses, _ = token_losses(handle.model, batch)
    loss = losses.sum() * weight
    with torch.autocast(loss.device.type, enabled=False):
        loss.backward()
    return loss.detach()


def distil(handle: "sas.Handle", batch: Batch, weight: float) -> Tensor:
    """Distillation's signal: the KL divergence from dense attention, summed over layers. Its gradient is added too."""
    shares = query_shares(batch, weight)  # [batch, time]
    first_query = int((shares.sum(0) > 0).byte().argmax())
    losses = []

    @torch.enable_grad()
    def imitate(layer: Any) -> None:
        """A layer's loss reaches its own selector alone, so nothing is kept for later."""
        for chunk in layer.chunks(by_token=True, first=first_query):
            q, k = layer.up_to(chunk)
            divergence = distillation_loss(layer.scores(chunk), q, k, handle.block_size, handle.pinned, handle.backend)
            loss = (divergence.mean(1) * shares[:, chunk]).sum()
            loss.backward(retain_graph=True)
            losses.append(loss.detach())

    with handle.using(imitate, mode="dense"), torch.no_grad():
        handle.model.base_model(input_ids=batch.tokens, use_cache=False)
    return torch.stack(losses).sum()


def query_shares(batch: Batch, weight: float) -> Tensor:
    """Each query's weight in distillation. The labelled queries in a row's second half share all of the row's."""
    labelled = batch.labels != IGNORED
    position = torch.arange(1, labelled.shape[1] + 1, device=labelled.device)
    lengths = (labelled * position).amax(1, keepdim=True)
    used = (labelled & (position > lengths // 2)).float()
    return used * (weight * labelled.sum(1, keepdim=True) / used.sum(1, keepdim=True).clamp(min=1))
