"""The settings of a sparsified model."""

from dataclasses import dataclass

from teachkit import checks
from teachkit.sas import ablations
from teachkit.sas.attention import SCOPES
from teachkit.sas.gates import GateFunction
from teachkit.sas.hf.methods import ATTNGATE, OWN, Method

MODES = ("dense", "gated", "sparse", "decode")


@dataclass(frozen=True)
class Settings:
    """docs/transformers.md explains each field."""

    method: Method = ATTNGATE
    block_size: int = 64
    top_k: int = 32
    pinned: bool = False
    dense_layers: tuple[int, ...] = ()
    mode: str = "dense"
    gate: str | GateFunction = "softmax"
    scope: str = "sparse"
    backend: str = "auto"

    def __post_init__(self) -> None:
        checks.at_least(1, block_size=self.block_size, top_k=self.top_k)
        checks.flag(pinned=self.pinned)
        checks.one_of(MODES, mode=self.mode)
        checks.one_of(SCOPES, scope=self.scope)
        checks.one_of(checks.BACKENDS, backend=self.backend)
        if not self.gate_is_missing:
            ablations.check_gate(self.gate)
        if self.mode == "gated" and not self.method.needs_training:
            raise ValueError(f"mode 'gated' is for training, and method {self.method.key!r} has nothing to train")
        if self.method.pinning_is_fixed and self.method.pinned and not self.pinned:
            raise ValueError(f"pinned must be true for method {self.method.key!r}, got False")

    @property
    def gate_is_missing(self) -> bool:
        """Whether only the name of the user's gate function is known, because the gates came from a file."""
        return isinstance(self.gate, str) and self.gate.startswith(OWN)

    @property
    def gate_name(self) -> str:
        """What a file calls the gate."""
        if isinstance(self.gate, str):
            return self.gate
        built_in = [name for name, function in ablations.INNER.items() if function is self.gate]
        return built_in[0] if built_in else OWN + getattr(self.gate, "__name__", type(self.gate).__name__)
