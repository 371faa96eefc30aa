"""What the recipes of both papers share: how one is named, changed, stored and read back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

from teachkit import checks


@dataclass(frozen=True)
class Request:
    """What the user asked for. It means the same run even after the preset itself has changed."""

    preset: str  # such as "sab/copying"
    changes: dict[str, Any]


@dataclass(frozen=True)
class Fields:
    """The base class of a recipe."""

    request: Request | None = field(default=None, compare=False, repr=False, kw_only=True)

    @classmethod
    def field_names(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.name != "request"]

    @classmethod
    def from_settings(cls, stored: Mapping[str, Any]) -> Self:
        """The recipe of a stored run."""
        return cls(**{name: stored[name] for name in cls.field_names() if name in stored})

    def settings(self) -> dict[str, Any]:
        """The fields as they are stored."""
        return as_stored({name: getattr(self, name) for name in self.field_names()})

    def but(self, **changes: Any) -> Self:
        """This recipe with some fields changed."""
        for name in changes:
            checks.one_of(self.field_names(), setting=name)
        changed = replace(self, **changes)
        if self.request is None:
            return changed
        settings = changed.settings()
        asked = self.request.changes | {name: settings[name] for name in changes}
        return replace(changed, request=Request(self.request.preset, asked))

    def unasked(self) -> Self:
        """This recipe, with none of its fields marked as asked for."""
        return replace(self, request=None)

    def unused(self) -> dict[str, str]:
        """The fields that have no effect on this run, each with the reason."""
        return {}

    def require_effect(self, **displaced: str) -> None:
        """Refuses a setting that was asked for and has no effect, unless it only switches something off."""
        asked = self.request.changes if self.request else {}
        for name, reason in (self.unused() | displaced).items():
            if asked.get(name):
                raise ValueError(f"{name}={asked[name]!r} would have no effect, since {reason}")


AnyRecipe = TypeVar("AnyRecipe", bound=Fields)


def from_preset(paper: str, presets: Mapping[str, AnyRecipe], name: str, changes: dict[str, Any]) -> AnyRecipe:
    """A preset with some fields changed. The recipe remembers that this is what was asked for."""
    checks.one_of(presets, preset=name)
    return replace(presets[name], request=Request(f"{paper}/{name}", {})).but(**changes)


def as_stored(values: dict[str, Any]) -> dict[str, Any]:
    """The values as they come back from JSON, where a tuple is a list."""
    return json.loads(json.dumps(values))


def parse_settings(pairs: Iterable[str]) -> dict[str, Any]:
    """["k_top=3", "k_trunc=none", "init=wide"] -> {"k_top": 3, "k_trunc": None, "init": "wide"}."""
    settings = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise ValueError(f"a setting must be written name=value, got {pair!r}")
        try:
            settings[name] = json.loads(value.lower().replace("none", "null"))
        except ValueError:
            settings[name] = value
    return settings
