"""Held-out measurements of a sparsified model. Each runs hard Top-K or dense attention, and never the gates."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from teachkit.experiments.sas import chats
from teachkit.experiments.sas.analysis import coverage, rounded
from teachkit.experiments.sas.corpus import Batch, Corpus, Source, encode
from teachkit.experiments.sas.losses import held_out_losses
from teachkit.experiments.sas.needles import find_needles
from teachkit.experiments.sas.results import Generation, Losses, Result

if TYPE_CHECKING:
    from teachkit.sas.hf.handle import Handle

SIZES = {"loss": 32, "needles": 8, "coverage": 8, "generation": 8}  # each measure's usual number of sequences
CAP = 96  # generated tokens
PROMPTS_AT_ONCE = 16


def prepare(
    measure: str, source: Source, size: int, cap: int = CAP, by_passage: bool = False
) -> Callable[["Handle"], Result]:
    """A measure with its test sequences, ready for any number of methods.

    The sequences have exactly the source's length. With `by_passage`, each is one passage, and may be shorter.
    """
    if measure in ("loss", "coverage"):
        sequences = source.held_out("test", size) if by_passage else source.full_sequences(size)
        return lambda handle: loss(handle, sequences) if measure == "loss" else coverage(handle, sequences)
    if not isinstance(source, Corpus):
        raise ValueError(f"measure {measure!r} needs a model with a tokenizer, and text")
    tokenizer = source.tokenizer
    if measure == "needles":
        texts = source.full_sequences(size)
        return lambda handle: find_needles(handle.model, tokenizer, texts)
    test_chats = [each for each in source.test_documents if not isinstance(each, str)][:size]
    if test_chats:
        questions = [chat[:-1] if chat[-1]["role"] == "assistant" and chat[:-1] else chat for chat in test_chats]
        prompts = [encode(tokenizer, chats.render(tokenizer, each, as_prompt=True)) for each in questions]
    else:
        prompts = [each.tokens for each in source.full_sequences(size)]
    return lambda handle: generation(handle, tokenizer, prompts, cap, one_line=not test_chats)


def loss(handle: "Handle", sequences: list[Batch]) -> Losses:
    losses, accuracies = held_out_losses(handle.model, sequences)
    return Losses(rounded(losses), rounded(accuracies), [len(each.tokens) for each in sequences])


def generation(handle: "Handle", tokenizer: Any, prompts: list[Tensor], cap: int, one_line: bool) -> Generation:
    """How many tokens greedy decoding writes after a dense prefill. With `one_line`, a newline ends the output."""
    end = tokenizer.eos_token_id
    stop = {"stop_strings": ["\n"], "tokenizer": tokenizer} if one_line else {}
    lengths = []
    for start in range(0, len(prompts), PROMPTS_AT_ONCE):
        batch = prompts[start : start + PROMPTS_AT_ONCE]
        padded = pad_sequence(batch, batch_first=True, padding_value=-1, padding_side="left").to(handle.model.device)
        with handle.using(mode="dense" if handle.mode == "dense" else "decode"):
            output = handle.model.generate(
                padded.clamp(min=0),
                attention_mask=padded >= 0,
                max_new_tokens=cap,
                do_sample=False,
                eos_token_id=end,
                pad_token_id=end,
                **stop,
            )
        written = output[:, padded.shape[1] :]  # [batch, up to cap]
        lengths += (written != end).cumprod(1).sum(1).tolist()
    return Generation(lengths, cap, [len(prompt) for prompt in prompts])
