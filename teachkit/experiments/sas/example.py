"""What each method reads of one text, token by token, and what it then predicts."""

from functools import cache
from typing import Any

import torch

from teachkit import sas
from teachkit.experiments import records
from teachkit.experiments.markdown import markdown
from teachkit.experiments.sas import backbones
from teachkit.experiments.sas.recipes import LAPTOP, SMOLLM2
from teachkit.experiments.study import Measurement

METHODS: dict[str, dict[str, Any]] = {
    "SAS": {"gates": "smollm2-135m"},
    "distilled": {"gates": "smollm2-135m-distilled"},
    "Quest": {"method": "quest", "pinned": True},
    "oracle": {"method": "oracle", "pinned": True},
}
TOP_K, MOST_TOKENS, MOST_CHARACTERS = 4, 640, 20_000
TEXT = (
    "The observatory stood on a ridge above the town of Quillon, and its keeper was a retired surveyor named Odalys "
    "Brennan. She had come for one winter and stayed for nineteen. Every evening she wound the clock drive, wiped the "
    "dew from the mirror, and wrote the weather in a green ledger. "
    "Visitors were rare, because the road washed out each "
    "spring and nobody could agree whose job it was to mend it. The key to the dome was kept in a tin marked 7341, on "
    "the shelf behind the stove. In summer, the school sent up a cart of children, who looked at the moon for a minute "
    "each and then wanted to know where the goats slept. In autumn the fog filled the valley like milk in a bowl, and "
    "the ridge became an island. Those were the best nights, "
    "with the lamps of the town put out and the air quite still. "
    "One such night a student arrived on foot, soaked to the knees, "
    "with a letter from the university. He had been told "
    "to ask for the keeper, Odalys Brennan, and to take the key from the tin marked 7341."
)


language_model = cache(lambda: backbones.load_model(SMOLLM2))


@torch.no_grad()
def what_is_read(text: str = TEXT, last: int = MOST_TOKENS) -> dict[str, Any]:
    """For the `last` tokens: blocks[method][layer][kv_head][token], and each method's odds on the next token."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"the text may have {MOST_TOKENS} tokens at most, got {len(text):,} characters")
    tokenizer = backbones.load_part("Tokenizer", SMOLLM2)
    encoded = tokenizer(text, return_offsets_mapping=True, return_tensors="pt", verbose=False)
    tokens, ends = encoded["input_ids"], encoded["offset_mapping"][0, :, 1].tolist() if text else []
    if not 2 <= len(ends) <= MOST_TOKENS:
        raise ValueError(f"the text must have from 2 to {MOST_TOKENS} tokens, got {len(ends)}")
    model, first = language_model(), max(0, len(ends) - 1 - last)

    def predict() -> dict[str, list[Any]]:
        odds = model(tokens[:, :-1], use_cache=False).logits[0, first:].softmax(-1)
        right = odds.gather(-1, tokens[0, first + 1 :, None])[:, 0]
        return {
            "odds": right.double().round(decimals=4).tolist(),
            "guess": tokenizer.batch_decode(odds.argmax(-1)[:, None]),
        }

    methods = {"dense": predict()}
    for name, options in METHODS.items():
        handle = sas.sparsify(model, LAPTOP.block_size, TOP_K, **options)
        blocks: list[Any] = []
        try:
            with handle.using(lambda layer, blocks=blocks: blocks.append(layer.blocks[0, :, first:].tolist())):  # type: ignore[misc]
                methods[name] = predict() | {"blocks": blocks}
        finally:
            handle.remove()
    pieces = [text[lo:hi] for lo, hi in zip([0, *ends], ends, strict=False)]
    return {"pieces": pieces, "first": first, "block_size": LAPTOP.block_size, "top_k": TOP_K, "methods": methods}


def table(record: records.Stored) -> str:
    methods = record["values"]["methods"]
    rows = [[label, f"{sum(each['odds']) / len(each['odds']):.3f}"] for label, each in methods.items()]
    return markdown(["method", "mean probability of the next token"], rows)


STUDY = Measurement(
    "What each method reads of the lesson's text",
    lambda job: records.make(job.name, {}, what_is_read(last=24), job.device),
    table,
)
