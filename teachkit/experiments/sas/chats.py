"""Turns a chat into tokens through the model's template, and finds the tokens that the assistant wrote."""

from typing import Any

import torch
from jinja2 import TemplateError
from torch import Tensor

from teachkit.data.columns import Chat

MARK = "\ue000"  # a private-use character, which stands in for a turn


def render(tokenizer: Any, chat: Chat, as_prompt: bool = False) -> str:
    try:
        return tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=as_prompt)
    except (TemplateError, TypeError) as error:
        raise ValueError(f"the data holds a chat that the model's template refuses ({error}): {chat!r:.80}") from None


def encode_with_turns(tokenizer: Any, chat: Chat) -> tuple[Tensor, Tensor]:
    """The chat's tokens, and whether each belongs to one of the assistant's turns."""
    text = render(tokenizer, chat)
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts, ends = torch.tensor(encoded["offset_mapping"]).T  # of each token, in characters
    by_assistant = torch.zeros_like(starts, dtype=torch.bool)
    for index, message in enumerate(chat):
        if message["role"] == "assistant":
            start, end = span_of_turn(tokenizer, chat, index, text)
            by_assistant |= (ends > start) & (starts < end)
    return torch.tensor(encoded["input_ids"]), by_assistant


def span_of_turn(tokenizer: Any, chat: Chat, index: int, text: str) -> tuple[int, int]:
    """Where a turn lies in the chat's text, with the token that closes it and without its header.

    Templates may rewrite a turn, so it is found as what changes when a mark is put in its place.
    """
    marked = [*chat[:index], {"role": "assistant", "content": MARK}]
    with_mark = render(tokenizer, marked + chat[index + 1 :])
    same_before = shared_start(text, with_mark)
    same_after = shared_start(text[::-1], with_mark[::-1])
    closing = render(tokenizer, marked).rpartition(MARK)[2]
    return same_before, len(text) - same_after + len(closing)


def shared_start(first: str, second: str) -> int:
    """The number of characters before the first difference."""
    differences = (place for place, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
