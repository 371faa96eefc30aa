"""`sparsify`, which puts selectors into a model."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from teachkit import checks
from teachkit.sas.hf import backbone, files, hooks, identity
from teachkit.sas.hf.handle import HANDLE, Handle, in_order
from teachkit.sas.hf.methods import Method, method_of
from teachkit.sas.hf.selectors import make_all
from teachkit.sas.hf.settings import Settings
from teachkit.sas.selector import Selector


def sparsify(
    model: Any,
    block_size: int | None = None,
    top_k: int | None = None,
    *,
    gates: str | Path | None = None,
    method: str | type[Selector] | Method | None = None,
    pinned: bool | None = None,
    dense_layers: Iterable[int] | None = None,
    backend: str = "auto",
    same_weights: bool = True,
) -> Handle:
    """Give each full-attention layer of a Transformers model a selector, in place. A refusal leaves it as it was.

    Fresh selectors start in mode "dense". Loaded `gates`, and selectors with nothing to train, start in "sparse".
    """
    backbone.check(model)
    checks.flag(same_weights=same_weights)
    if hasattr(model.base_model, HANDLE) or model.config._attn_implementation == hooks.NAME:
        raise ValueError("model is sparsified already, or shares its config with one that is: call handle.remove()")
    arguments = {"block_size": block_size, "top_k": top_k, "pinned": pinned, "backend": backend}
    given: dict[str, Any] = {name: value for name, value in arguments.items() if value is not None}
    if dense_layers is not None:
        given["dense_layers"] = in_order(dense_layers, model)
    if gates is not None:
        weights, description = files.read(gates)
        identity.require_same(description["backbone"], model, gates, same_weights)
        settings = files.settings_for(description, method, given)
        return hooks.install(Handle(model, settings, make_all(model, settings, weights), description["joint"]))
    chosen = method_of("attngate" if method is None else method)
    given.setdefault("pinned", chosen.pinned)
    settings = Settings(chosen, **given)
    selectors = make_all(model, settings, None)
    if not list(selectors.parameters()):
        settings = replace(settings, mode="sparse")
    return hooks.install(Handle(model, settings, selectors, joint=False))
