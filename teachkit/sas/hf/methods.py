"""The ways to choose blocks. A new baseline is a selector in sas/baselines.py, and a line in this file."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from torch import Tensor

from teachkit.sas import baselines
from teachkit.sas.selector import AttnGate, Selector

OWN = "own:"  # in a file, this comes before the name of a user's selector class or gate function


@dataclass(frozen=True)
class Method:
    """One way to choose blocks."""

    key: str  # what `sparsify` takes, files store and plots colour by, so it never changes
    label: str
    selector: type[Selector] | None  # None if `scores` does its work
    pinned: bool = False  # whether it always reads the first block, unless it is told otherwise
    pinning_is_fixed: bool = False  # pinned the other way, it would be another method
    needs_training: bool = False
    scores: Callable[..., Tensor] | None = None  # for a method that needs every key: (q, k, block_size)
    attention: Callable[..., Tensor] | None = None  # for one that reads parts of blocks: (q, k, v, block_size, top_k)


ATTNGATE = Method("attngate", "AttnGate", AttnGate, needs_training=True)
RETRIEVAL = Method("retrieval", "retrieval selector", baselines.Retrieval, needs_training=True)
QUEST = Method("quest", "Quest", baselines.Quest, pinned=True)
WINDOW = Method("window", "sliding window", baselines.Window, pinning_is_fixed=True)
FIRST_AND_WINDOW = replace(WINDOW, key="first-and-window", label="first block + window", pinned=True)
STREAMING = replace(WINDOW, key="streaming", label="StreamingLLM", attention=baselines.streaming_attention)
ORACLE = Method("oracle", "oracle", None, pinned=True, scores=baselines.peak_attention)

METHODS = {each.key: each for each in (ATTNGATE, RETRIEVAL, QUEST, WINDOW, FIRST_AND_WINDOW, STREAMING, ORACLE)}
BASELINES = {key: each for key, each in METHODS.items() if not each.needs_training}


def method_of(method: str | type[Selector] | Method) -> Method:
    """The method with this key, or with this selector class. A user's class is taken to need training."""
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if not isinstance(method, type) or not issubclass(method, Selector):
        raise ValueError(f"method must be one of {', '.join(METHODS)}, or a subclass of sas.Selector, got {method!r}")
    for built_in in METHODS.values():
        if built_in.selector is method:
            return replace(built_in, pinned=False)
    return Method(OWN + method.__name__, method.__name__, method, needs_training=True)
