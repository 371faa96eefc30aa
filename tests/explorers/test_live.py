"""The training panels."""

import pytest
import torch

from teachkit import explorers, sab, sas
from teachkit.experiments.sab import preset
from teachkit.experiments.sas.recipes import RECALL
from teachkit.explorers.sab.attention import attention_of
from teachkit.explorers.sab.paths import paths_of
from teachkit.explorers.sab.subject import subject_of
from teachkit.plots.arrange import arrange
from tests.explorers.driver import title, trace

BRIEF = preset("copying-live", length=5, steps=4, validate_every=2, validation_size=8, hidden_size=16, score_size=8)
ENDLESS = BRIEF.but(steps=10**6, validate_every=10**5, stop_at=None)


def legend(live):
    return [end.name for end in live.drawn.panels[0].ends]


def test_the_train_button_learns_and_draws_its_curve():
    live = explorers.LiveTraining(preset("copying-live", length=10, stop_at=0.9))
    live.train_and_wait()
    curve = trace(live, "SAB").y
    assert curve[0] < 0.3 < 0.9 <= curve[-1]
    assert title(live).startswith(f"Run 1 has finished: accuracy {curve[-1]:.1%}")
    assert [name for name, button in live.buttons.items() if button.disabled] == ["Stop"]


def test_runs_are_kept_labelled_by_what_differs_and_removed():
    live = explorers.LiveTraining(BRIEF)
    live.train_and_wait()
    live.set(k_top=2, k_att=3, mental_updates=False)
    model = live.train_and_wait().model
    assert (model.k_top, model.k_att, model.k_trunc, model.mental_updates) == (2, 3, 5, False)
    live.buttons["Three more seeds"].click()
    live.thread.join()
    assert [run.seed for run in live.runs] == [0, 0, 1, 2, 3]
    assert legend(live) == ["1: k_top 5, k_att 2, mental updates", "2, 3, 4, 5: k_top 2, k_att 3, no mental updates"]
    live.set(run=1)
    live.buttons["Remove run"].click()
    assert legend(live) == ["2, 3, 4, 5: SAB"]
    live.buttons["Remove all"].click()
    assert title(live).startswith("On average, our recorded runs")


def test_any_run_opens_in_the_attention_and_gradient_pictures():
    live = explorers.LiveTraining(BRIEF)
    model = live.train_and_wait().model
    live.set(model="lstm", view="attention")
    assert live.controls["k_top"].disabled
    assert isinstance(live.train_and_wait().model, sab.LSTM)
    assert "without memories" in title(live)
    live.set(run=1)
    subject = subject_of(model, sab.Copying(5).example().x)._replace(name="run 1")
    assert live.figure.to_json() == arrange(attention_of(subject, 25)).to_json()
    live.set(view="gradient paths")
    assert live.figure.to_json() == arrange(paths_of(subject)).to_json()


def test_the_recipes_task_is_the_one_that_trains():
    live = explorers.LiveTraining(preset("adding", length=12, steps=2, validation_size=8))
    run = live.train_and_wait()
    assert (run.model.input_size, run.task.length, run.model.k_top) == (2, 12, 10)
    assert "mean squared error" in title(live)


def test_a_readers_model_trains_on_a_readers_task():
    class Mine(sab.SAB):
        def weigh(self, scores):
            return scores.softmax(-1)

    class Last(sab.Task):
        input_size = 3
        output_size = 1

        def batch(self, size, random):
            x = torch.randn(size, 6, 3, generator=random)
            return x, x[:, -1, 0]

    live = explorers.LiveTraining(BRIEF, model=Mine, task=Last())
    model = live.train_and_wait().model
    assert (type(model), model.input_size, legend(live)) == (Mine, 3, ["1: your Mine"])
    live.set(view="attention")
    assert "run 1" in live.drawn.stamp


def test_stop_at_once_shows_the_stopped_run_and_no_other():
    live = explorers.LiveTraining(ENDLESS)
    live.buttons["Train"].click()
    live.buttons["Stop"].click()
    live.thread.join()
    (curve,) = live.figure.data
    assert title(live).startswith("Run 1 was stopped")
    assert title(live).endswith(f"after {curve.x[-1]} steps")


def test_a_run_replaces_the_one_that_it_repeats_only_once_it_has_finished():
    live = explorers.LiveTraining(BRIEF)
    first = live.train_and_wait()
    live.stopping.set()
    live.train_seeds(live.values, [0])
    assert [(run.number, run.state) for run in live.runs] == [(1, "has finished"), (2, "was stopped")]
    assert live.figure.data[0].y == tuple(*(curve.values() for curve in first.curves.values()))
    assert live.drawn.panels[0].ends[0].x == BRIEF.steps  # the name stands at the end of the longer run
    live.train_and_wait()
    assert [run.number for run in live.runs] == [3]


def test_a_lesson_can_offer_a_few_settings():
    live = explorers.LiveTraining(BRIEF).at(k_att=3).only("k_top")
    assert live.children[0].children == (live.controls["k_top"],)
    assert live.buttons["Stop"].disabled
    assert live.train_and_wait().model.k_att == 3


def test_a_panel_that_is_retired_stops_its_run():
    live = explorers.LiveTraining(ENDLESS)
    live.buttons["Three more seeds"].click()
    live.retire()
    live.thread.join()
    assert [run.state for run in live.runs] == ["was stopped"]


def test_a_failure_in_training_shows():
    live = explorers.LiveTraining(BRIEF.but(learning_rate=float("inf")))
    live.train_and_wait()
    assert live.picked.report.startswith("Run 1 failed")
    assert "the loss is nan" in live.problem.value
    assert not live.buttons["Train"].disabled


def test_choosing_a_variant_shows_it_and_a_second_run_keeps_the_first():
    pytest.importorskip("accelerate")
    live = explorers.LiveGates(RECALL.but(steps=30))
    live.set(variant="distillation")
    assert title(live).startswith("A recorded run of distillation")
    loss = live.train_and_wait().curves["Validation loss"]
    assert loss[30] < loss[0] / 2
    live.recipe = RECALL.but(steps=2)
    live.set(variant="outer-gate")
    live.train_and_wait()
    assert legend(live)[1:] == ["1: distillation", "2: outer gate"]


def test_a_readers_gate_and_selector_are_the_ones_that_train():
    pytest.importorskip("accelerate")
    calls = []

    def gate(scores, top_k):
        calls.append("gate")
        return scores.sigmoid()

    class Mine(sas.AttnGate):
        def query(self, *arguments, **options):
            calls.append("selector")
            return super().query(*arguments, **options)

    live = explorers.LiveGates(RECALL.but(steps=2), gate=gate, selector=Mine)
    live.train_and_wait()
    assert set(calls) == {"selector"}
    calls.clear()
    live.set(variant="own-gate")
    live.train_and_wait()
    assert set(calls) == {"gate"}
    assert legend(live)[1:] == ["1: your Mine", "2: your gate"]


def test_a_readers_rule_that_counts_with_k_top_trains_on_all_memories():
    class Counting(sab.SAB):
        def weigh(self, scores):
            return sab.threshold_weights(scores, min(self.k_top, 1000))

    panel = explorers.LiveTraining(preset("copying-live", length=5, steps=2), model=Counting)
    assert panel.at(k_top=0).train_and_wait().state == "has finished"
