"""The settings of a sparsified model."""

from dataclasses import dataclass

from teachkit import checks
from teachkit.sas import ablations, baselines
from teachkit.sas.attention import SCOPES
from teachkit.sas.gates import GateFunction
from teachkit.sas.selector import Selector

METHODS = ("attngate", "retrieval", *baselines.FIXED)
MODES = ("dense", "gated", "sparse", "decode")
OWN = "own:"  # in a file, this comes before the name of a user's selector class or gate function

Method = str | type[Selector]


@dataclass(frozen=True)
class Settings:
    """docs/transformers.md explains each field."""

    method: Method = "attngate"
    block_size: int = 64
    top_k: int = 32
    pinned: bool = False
    start_layer: int = 0
    mode: str = "dense"
    gate: str | GateFunction = "softmax"
    scope: str = "sparse"
    backend: str = "auto"

    def __post_init__(self) -> None:
        check_method(self.method)
        checks.at_least(1, block_size=self.block_size, top_k=self.top_k)
        checks.at_least(0, start_layer=self.start_layer)
        checks.flag(pinned=self.pinned)
        checks.one_of(MODES, mode=self.mode)
        checks.one_of(SCOPES, scope=self.scope)
        checks.one_of(checks.BACKENDS, backend=self.backend)
        if not self.gate_is_missing:
            ablations.check_gate(self.gate)
        if self.mode == "gated" and self.method in baselines.FIXED:
            raise ValueError(f"mode 'gated' is for training, and method {self.method!r} has nothing to train")
        if self.method == "first-and-window" and not self.pinned:
            raise ValueError("pinned must be true for method 'first-and-window', got False: use method='window'")

    @property
    def gate_is_missing(self) -> bool:
        """Whether only the name of the user's gate function is known, because the gates came from a file."""
        return isinstance(self.gate, str) and self.gate.startswith(OWN)


def check_method(method: object) -> None:
    is_selector_class = isinstance(method, type) and issubclass(method, Selector)
    if not is_selector_class and method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, or a subclass of sas.Selector, got {method!r}")


def own_name(thing: object) -> str:
    """What a file calls a user's class or function."""
    return OWN + getattr(thing, "__name__", type(thing).__name__)


def gate_name(gate: str | GateFunction) -> str:
    if isinstance(gate, str):
        return gate
    built_in = [name for name, function in ablations.INNER.items() if function is gate]
    return built_in[0] if built_in else own_name(gate)
