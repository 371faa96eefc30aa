"""An explorer of the recorded example that can also read the reader's own text."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ipywidgets as widgets
import plotly.graph_objects as go

from teachkit.experiments.sas import example
from teachkit.explorers.explorer import Controls, Explorer, Presets, look
from teachkit.explorers.frame import button, row

RECORDED = ""  # the value of the control "text" that stands for the example
OF_THE_TEXT = ("text", "token", "ending")  # controls whose values mean something else in another text


def token_slider(tokens: int, value: int) -> widgets.IntSlider:
    """The query token. The last token is not offered, since nothing follows it."""
    return widgets.IntSlider(value, 0, tokens - 2, description="query token", **look(300))


class TextExplorer(Explorer):
    """`plot` also gets `text`, the text that has been read. Presets keep that text."""

    def __init__(self, plot: Callable[..., go.Figure], controls: Controls, presets: Presets, **options: Any) -> None:
        text = widgets.Textarea(RECORDED, layout={"display": "none"})
        text.observe(lambda change: self.fit_token_slider(change.new), "value")
        placeholder = f"Your own text, of up to {example.MOST_TOKENS} tokens"
        self.draft = widgets.Textarea(placeholder=placeholder, rows=1, layout={"flex": "1 1 200px"})
        self.read_button = button("Read my text", self.read_draft)
        self.example_button = button("Use the example", self.use_example)
        self.status = widgets.Label("This downloads a model (270 MB), once.", layout={"margin": "0 1em"})
        super().__init__(plot, {"text": text} | controls, presets, **options)

    def rows(self) -> list[widgets.Widget]:
        return [row([self.draft, self.read_button, self.example_button, self.status]), *super().rows()]

    @property
    def has_own_text(self) -> bool:
        return self.values["text"] != RECORDED

    def fit_token_slider(self, text: str) -> None:
        """Puts the query at the end of a new text. If the text cannot be read, the picture will say why."""
        if "token" in self.controls:
            with suppress(ValueError):
                pieces = example.recorded().pieces if text == RECORDED else example.encode(text)[1]
                self.controls["token"].max = len(pieces) - 2
                self.controls["token"].value = len(pieces) - 2

    def choose_preset(self, name: str) -> None:
        kept = OF_THE_TEXT if self.has_own_text else ()
        self.set(**{control: value for control, value in self.presets[name].items() if control not in kept})

    def redraw(self) -> None:
        super().redraw()
        self.example_button.disabled = not self.has_own_text
        for name, preset in self.presets.items():
            is_about_the_example = any(preset.get(control) != self.opening.get(control) for control in OF_THE_TEXT)
            self.buttons[name].disabled = is_about_the_example and self.has_own_text

    def use_example(self) -> None:
        self.set(**self.opening)
        self.status.value = "This is the recorded example."

    def read_draft(self) -> None:
        """With an empty box it only loads the model, so that a facilitator can download it beforehand."""
        self.read_button.disabled = True
        self.status.value = "Loading the model, and reading…"
        try:
            if self.draft.value.strip():
                self.set(text=self.draft.value)
                self.status.value = "This is your text." if self.figure else "Your text could not be read."
            else:
                example.tokenizer()
                example.language_model()
                self.status.value = "The model is ready. Now enter a text."
        except Exception as error:  # a button's exception would show nowhere
            self.picture.fail(error)
            self.status.value = "The model could not be loaded."
        finally:
            self.read_button.disabled = False
