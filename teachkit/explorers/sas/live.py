"""The panel that trains selectors for the tiny recall model."""

from collections.abc import Collection, Sequence
from statistics import mean

from teachkit import sas
from teachkit.experiments.loop import Training
from teachkit.experiments.sas import results, training
from teachkit.experiments.sas.recipes import RECALL, GateRecipe
from teachkit.experiments.sas.studies import LABELS, VARIANTS
from teachkit.explorers.explorer import Values, by_label, choice, slider
from teachkit.explorers.live import Run, Trainer
from teachkit.plots import Picture, theme
from teachkit.plots.live import Curves, Line, live_picture

OWN_GATE = "own-gate"
OWN_SELECTOR = "own-selector"
SOFTMAX_GATE = {"full": results.FULL_SCOPE, "sparse": results.SPARSE_SCOPE}  # the variant for each scope
LOSS = "Validation loss"
ACCURACY = "Validation accuracy"
GRADIENT = "Size of the gradient"
AXES = {
    LOSS: {"rangemode": "tozero", "hoverformat": ".3f"},
    ACCURACY: theme.PERCENT,
    GRADIENT: {"type": "log", "hoverformat": ".2g"},
}
WINDOW = 10  # steps, over which the size of the gradient is averaged


def curves_of(validations: Sequence[results.Validation], gradient_norms: Sequence[float]) -> Curves:
    ends = range(WINDOW, len(gradient_norms) + 1, WINDOW)
    return {
        LOSS: {each.step: each.loss for each in validations},
        ACCURACY: {each.step: each.accuracy for each in validations},
        GRADIENT: {end: mean(gradient_norms[end - WINDOW : end]) for end in ends},
    }


def score_of(validation: results.Validation) -> str:
    return f"loss {validation.loss:.2f} and accuracy {validation.accuracy:.0%} after {validation.step:,} steps"


def nearest_variant(values: Values) -> str:
    """The chosen variant. For the reader's own, it is SAS's gate and selector with the same scope."""
    return values["variant"] if values["variant"] in VARIANTS else SOFTMAX_GATE[values["scope"]]


class LiveGates(Trainer):
    """Trains any variant in seconds, and keeps the runs on one chart.

    `gate(scores, top_k)` is the reader's gate function, and `selector` the reader's subclass of sas.Selector. Each is
    offered as one more variant, with a choice of scope.
    """

    def __init__(
        self,
        recipe: GateRecipe = RECALL,
        *,
        gate: training.GateFunction | None = None,
        selector: type[sas.Selector] | None = None,
    ) -> None:
        if not isinstance(recipe, GateRecipe):
            raise ValueError(f'recipe must be a SAS recipe, such as preset("recall"), got {recipe!r}')
        if selector is not None and not (isinstance(selector, type) and issubclass(selector, sas.Selector)):
            raise ValueError(f"selector must be a subclass of sas.Selector (the class itself), got {selector!r}")
        training.check_own(recipe, gate, None)
        self.recipe = recipe
        self.own_gate = gate
        self.own_selector = selector
        self.recorded = results.load("sas-recall")
        self.variants = {key: LABELS[key] for key in VARIANTS}
        opening = results.FULL_SCOPE
        if gate is not None:
            self.variants[OWN_GATE] = "your gate"
            opening = OWN_GATE
        if selector is not None:
            self.variants[OWN_SELECTOR] = f"your {selector.__name__}"
            opening = OWN_SELECTOR
        settings = {
            "variant": choice("variant", by_label(self.variants), opening),
            "scope": choice("scope of your variant", SOFTMAX_GATE, "full"),
            "top_k": slider(
                "top_k", sorted({2, 3, 4, 8, recipe.top_k} | (set() if recipe.pinned else {1})), recipe.top_k
            ),
        }
        if gate is None and selector is None:
            del settings["scope"]
        super().__init__(settings, recipe.seed)

    def unused_controls(self, values: Values) -> Collection[str]:
        return [*super().unused_controls(values), *(["scope"] if values["variant"] in VARIANTS else [])]

    def phrases(self, values: Values) -> dict[str, str]:
        phrases = {"variant": self.variants[values["variant"]], "top_k": f"top_k {values['top_k']}"}
        if values["variant"] not in VARIANTS:
            phrases["scope"] = f"{values['scope']} scope"
        return phrases

    def colour(self, values: Values) -> str:
        """An ablation is grey."""
        is_sas = nearest_variant(values) in SOFTMAX_GATE.values()
        return theme.METHOD if is_sas else theme.RIVAL if values["variant"] == "distillation" else theme.GREY

    def begin(self, run: Run) -> Training:
        variant = run.values["variant"]
        recipe = self.recipe.but(**VARIANTS[nearest_variant(run.values)], top_k=run.values["top_k"], seed=run.seed)
        gate = self.own_gate if variant == OWN_GATE else None
        selector = self.own_selector if variant == OWN_SELECTOR else None
        return training.start_in_memory(recipe, gate, selector)

    def take_in(self, run: Run, training: Training) -> None:
        progress = training.progress
        validations = [results.Validation(int(row["step"]), row["loss"], row["accuracy"]) for row in progress.history]
        run.curves = curves_of(validations, [norm for _, norm in progress.curve])
        run.score = score_of(validations[-1])

    def draw(self, values: Values) -> Picture:
        """The reader's runs, over a recorded run of the chosen variant. Until there is one, SAS has a rival."""
        variant = nearest_variant(values)
        rival = results.SIGMOID if variant == results.FULL_SCOPE else results.FULL_SCOPE
        recorded = {key: results.runs_of(self.recorded, key)[0] for key in [variant, *([] if self.runs else [rival])]}
        lines = []
        for key, run in recorded.items():
            curves = curves_of(run.history, run.gradient_norms)
            dash = "dash" if self.runs else "solid"
            lines.append(Line(f"recorded: {run.label}", self.colour({"variant": key}), curves, dash=dash))
        chosen = recorded[variant]
        title = f"A recorded run of {chosen.label}: {score_of(chosen.history[-1])}"
        if values["variant"] not in VARIANTS:
            title = "Yours is not trained yet. These are two of our recorded runs"
        how = "the tiny recall model. Validation uses hard Top-K with no gates, whatever the variant."
        how += f" Recorded runs use AttnGate at top_k {RECALL.top_k}."
        if self.picked:
            title = self.picked.report
            how += f" The thick line is run {self.picked.number}: {', '.join(self.picked.phrases.values())}."
        steps = max(chosen.history[-1].step, self.recipe.steps)
        return live_picture(lines + self.lines(), AXES, steps, title, theme.measured(how))
