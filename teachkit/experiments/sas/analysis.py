"""What a hard Top-K model reads: the attention mass that it covers, and what its layers read between them."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from teachkit.experiments.sas.corpus import Batch
from teachkit.experiments.sas.results import Coverage
from teachkit.sas.ablations import as_mask
from teachkit.sas.attention import attention_weights
from teachkit.sas.baselines import in_blocks, peak_attention
from teachkit.sas.gates import select
from teachkit.sas.hf.reading import Reading

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle

LAST_QUERIES = slice(-64, None)  # they have the most blocks to choose from


class Choice(NamedTuple):
    """What one layer reads for the last queries of a sequence. The masks are [1, kv_heads, queries, blocks]."""

    mass: float
    value_mass: float
    read: Tensor  # the earlier blocks that the layer reads
    best: Tensor  # those that the oracle would read
    earlier: Tensor  # all that it could choose from


def choice_of(layer: Reading, handle: "Handle") -> Choice:
    q = layer.q[:, :, LAST_QUERIES]
    history = layer.history[LAST_QUERIES]
    peaks = peak_attention(q, layer.k, handle.block_size)  # [1, kv_heads, queries, blocks]
    read = as_mask(layer.blocks[:, :, LAST_QUERIES], history, peaks).bool()  # with the query's own block
    best = as_mask(select(peaks, history, handle.top_k, handle.pinned), history, peaks).bool()
    earlier = torch.arange(peaks.shape[-1], device=q.device) < history[:, None]

    def share_read(weights: Tensor) -> float:
        by_block = in_blocks(weights, handle.block_size).sum(-1)  # [1, kv_heads, group, queries, blocks]
        return float(((by_block * read[:, :, None]).sum(-1) / by_block.sum(-1)).mean())

    weights = attention_weights(q, layer.k)  # [1, kv_heads, group, queries, time]
    value_norms = layer.v.float().norm(dim=-1)[:, :, None, None]  # [1, kv_heads, 1, 1, time]
    mass = share_read(weights)
    value_mass = share_read(weights * value_norms)
    return Choice(mass, value_mass, read & earlier, best & earlier, earlier.expand_as(read))


def choices_of(handle: "Handle", sequence: Batch) -> list[Choice]:
    choices: list[Choice] = []
    with handle.using(lambda layer: choices.append(choice_of(layer, handle)), mode="sparse"):
        handle.model.base_model(input_ids=sequence.tokens[None].to(handle.model.device), use_cache=False)
    return choices


@torch.no_grad()
def coverage(handle: "Handle", sequences: list[Batch]) -> Coverage:
    if handle.method == "streaming":
        raise ValueError("coverage is counted in whole blocks, and method 'streaming' reads a part of one")
    masses = []
    counts = []
    for sequence in sequences:
        layers = choices_of(handle, sequence)
        union = torch.stack([layer.read for layer in layers]).any(0)
        oracle_union = torch.stack([layer.best for layer in layers]).any(0)
        masses.append([[layer.mass, layer.value_mass] for layer in layers])
        counts.append([int(mask.sum()) for mask in (union & oracle_union, union, oracle_union, layers[0].earlier)])
    mass, value_mass = torch.tensor(masses).unbind(-1)  # each [sequences, layers]
    shared, read, best, earlier = torch.tensor(counts).unbind(-1)  # each [sequences]
    return Coverage(
        mass=rounded(mass.mean(0)),
        value_mass=rounded(value_mass.mean(0)),
        recall=ratio(shared, best),
        union=ratio(read, earlier),
        oracle_union=ratio(best, earlier),
        mass_by_sequence=rounded(mass.mean(1)),
        recall_by_sequence=rounded(shared / best.clamp(min=1)),
        tokens=[len(sequence.tokens) for sequence in sequences],
    )


def ratio(part: Tensor, whole: Tensor) -> float:
    return round(int(part.sum()) / max(int(whole.sum()), 1), 4)


def rounded(values: Tensor) -> list[float]:
    return values.double().round(decimals=4).tolist()
