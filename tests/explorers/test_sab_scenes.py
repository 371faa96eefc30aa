"""SAB's scenes against the model run in the ordinary way, and the explanations that the lessons give of them."""

import math
import re

import pytest
import torch

from teachkit import explorers, sab
from teachkit.plots import theme
from teachkit.plots.sab.answering import DIGITS, answering, sequence, shipped
from teachkit.sab import credit
from tests.explorers.driver import drive, title


def words(explorer, panel=0):
    assert explorer.drawn is not None, explorer.problem.value
    drawing = [each for row in explorer.drawn.rows() for each in row][panel]
    return [each._replace(text=re.sub("<[^>]*>", "", each.text)) for each in drawing.words]


def row_of(explorer, name, panel=0):
    """The words that stand level with a row's name."""
    shown = words(explorer, panel)
    y = next(each.at[1] for each in shown if each.text == name)
    return [each.text for each in sorted(shown, key=lambda each: each.at) if each.at[1] == y][1:]


def numbers(texts):
    return [float(text.replace("−", "-").replace(",", "")) for text in texts]


def credits_of(explorer):
    return [float(target.hover.split()[-1]) for target in explorer.drawn.panels[0].targets]


def plain_run(name, digits, delay):
    model = sab.pretrained(name)
    model.backend = "reference"
    with torch.no_grad():
        return model(sab.Copying(delay).sequences(torch.tensor([digits])).x)


@pytest.fixture(scope="module")
def scene():
    return explorers.remembers()


@pytest.mark.parametrize("delay", [1, 100, 177, 300])
def test_a_wait_that_goes_on_from_a_shorter_one_gives_the_same_answers(delay):
    run = answering(shipped("copy-100"), DIGITS, delay)
    torch.testing.assert_close(run.logits, plain_run("copy-100", DIGITS, delay).outputs[0, -10:])


def test_the_scene_opens_with_sab_right_and_both_lstms_wrong(scene):
    scores = [int(each.text.split()[0]) for each in words(scene) if each.text.endswith("of 10 right")]
    assert "5,000" in title(scene)
    assert scores[0] == 10
    assert max(scores[1:]) < 10


@pytest.mark.parametrize("answer", [1, 4, 7, 10])
def test_the_scene_shows_every_memory_that_is_read(scene, answer):
    digits = (2, 7, 1, 8, 2, 8, 1, 8, 2, 8)
    scene.set(digits="2718 2818 28", delay=100)
    scene.click(answer=answer)
    weights = plain_run("copy-100", digits, 100).attention[0, answer - 11]
    pooled = [weight for weight in [*weights[:5].tolist(), float(weights[5:].sum())] if weight]
    shown = [float(re.sub(r"\D", "", each.text)) / 100 for each in words(scene) if each.text.endswith("%")]
    assert shown == pytest.approx(pooled, abs=0.0101)
    scene.choose_preset("Reset")


@pytest.mark.parametrize("typed", ["12345678123", "1234567890", "<b>1234567", "١٢٣٤٥٦٧٨١٢"])
def test_other_text_than_ten_digits_is_explained(scene, typed):
    scene.set(digits=typed)
    assert "Type ten digits" in scene.problem.value
    scene.choose_preset("Reset")


def test_the_scene_waits_for_the_tenth_digit(scene):
    scene.set(digits="123")
    assert scene.drawn.subtitle == "Type 7 more digits."
    scene.choose_preset("Reset")


def test_softmax_fails_after_a_long_wait_because_of_the_extra_blanks():
    class FewBlanks(sab.SAB):
        def weigh(self, scores):
            return scores.index_fill(1, torch.arange(scores.shape[1])[45:-10], -torch.inf).softmax(-1)

    dense = shipped("copy-100-attention")
    spared = FewBlanks(10, dense.hidden_size, 10, k_top=None, score_size=dense.score_size)
    spared.load_state_dict(dense.state_dict())
    assert answering(dense, DIGITS, 100).said == list(DIGITS)
    assert answering(dense, DIGITS, 2000).said != list(DIGITS)
    assert answering(spared, DIGITS, 2000).said == list(DIGITS)


def test_the_steps_numbers_add_up():
    explorer = explorers.sab_step()
    s, provisional, h = (numbers(row_of(explorer, name, panel=1)[:3]) for name in ("s = Σ α m", "+ ĥ", "= h"))
    stored = plain_run("copy-100", DIGITS, 3).state.memory[0, 9, :3]  # step 20 is the tenth memory
    assert h == pytest.approx(stored.tolist(), abs=0.006)
    assert h == pytest.approx([a + b for a, b in zip(s, provisional, strict=True)], abs=0.011)


def test_the_routes_are_worked_by_hand():
    assert title(explorers.backward_routes()).endswith("0.00049 with full BPTT, 0 with truncated BPTT, 0.25 with SAB")


def test_the_threshold_is_worked_by_hand():
    explorer = explorers.threshold()
    assert numbers(row_of(explorer, "weight")) == [0.6, 0.4, 0, 0]
    assert numbers(row_of(explorer, "gradient")) == [0.08, -0.12, 0.04, 0]
    explorer.choose_preset("Nearly tied")
    assert numbers(row_of(explorer, "weight")) == [0.6, 0.4, 0, 0]
    assert numbers(row_of(explorer, "gradient")) == [0.8, -1.2, 0.4, 0]
    explorer.choose_preset("k_top = 1")
    assert "no score gets a gradient" in title(explorer)


def test_credit_vanishes_under_bptt():
    explorer = explorers.credit_by_delay()
    credit = explorer.drawn.panels[0].traces[0]["y"]
    assert credit[0] < 1e-5 * credit[110]
    assert title(explorer).endswith(f"<sup>{int(math.log10(credit[110] / credit[0]))}</sup> times")


def test_the_walk_is_the_same_network_with_its_memories_detached():
    model = credit.with_settings(sab.pretrained("copy-100"), k_top=1, k_trunc=None)
    x = sequence(DIGITS, 16).double().requires_grad_()
    state = model.initial_state(1)
    for t in range(1, 34):
        step = model.step(x[:, t - 1], state)
        state = model.store(step.h.detach(), x, state) if t % 2 == 0 else state
        state = state._replace(h=step.h, c=step.c)
    model.readout(torch.cat([step.h, step.s], -1))[0, 2].backward()
    assert title(explorers.gradient_paths()).endswith(f"and {float(x.grad[0, 7].norm()):.2g} by walking alone")


def test_each_hop_adds_its_steps_and_mental_updates_carry_credit_to_the_digit():
    explorer = explorers.gradient_paths()
    discs = []
    for hops in (1, 2, 3, 4):
        explorer.set(hops=hops)
        shapes = explorer.drawn.panels[0].shapes
        discs.append(sum(shape["fillcolor"] == theme.GRADIENT and "C" in shape["path"] for shape in shapes) - 33 - 3)
    assert discs == [1, 2, 6, 8]  # 33; then 8; then 6, 7, 31 and 32; then 1 and 2
    assert credits_of(explorer)[6] > 1
    explorer.set(mental_updates=False)
    assert credits_of(explorer)[6] == 0


def test_the_thresholds_large_gradient_is_the_winners_reversed_and_over_half_of_it_cancels():
    model = credit.with_settings(sab.pretrained("copy-100"), k_top=2)
    *_, (step, _) = model.unroll(sequence(DIGITS, 16)[:, :33].double(), model.initial_state(1))
    y = model.readout(torch.cat([step.h, step.s], -1))[0, 2]
    (pushes,) = torch.autograd.grad(y, step.scores, retain_graph=True)

    def on_the_lstm(memories):
        pushed = (pushes * step.scores)[0, memories].sum()
        return torch.autograd.grad(pushed, model.cell.weight_hh, retain_graph=True)[0].norm()

    assert float(pushes[0, 7]) == pytest.approx(-float(pushes[0, 6]), rel=0.01)  # steps 16 and 14
    assert on_the_lstm([6, 7]) < on_the_lstm([7]) / 2


def test_a_locked_in_model_sends_credit_to_the_digits_and_none_to_their_scores():
    model = credit.with_settings(sab.pretrained("copy-100-locked"))
    x = sequence(DIGITS, 100).double().requires_grad_()
    *_, (step, state) = model.unroll(x[:, :117], model.initial_state(1))
    y = model.readout(torch.cat([step.h, step.s], -1))[0, 2]
    on_inputs, on_scores = torch.autograd.grad(y, [x, step.scores])
    sizes = state.memory[0].norm(dim=-1)
    assert on_inputs[0, :10].norm() > 1
    assert not on_scores[0, :5].any()
    assert sizes[-1] > 30 * sizes[0]
    assert sizes.argmax() == len(sizes) - 1  # the newest memory is the largest


def test_training_turns_wrong_answers_into_right_ones():
    explorer = explorers.attention_maps()
    assert "10 of 10" in title(explorer)
    explorer.set(step=0)
    assert sum("✗" in each.text for each in words(explorer)) > 5


def check_released(explorer, **_):
    assert "5 different reads with the paper's scorer, and 1 with" in title(explorer)
    assert len({tuple(row_of(explorer, f"answer {answer}", panel=1)) for answer in (1, 3, 5, 7, 9)}) == 1


def check_drawn(explorer, **_):
    assert title(explorer)


CHECKS = dict.fromkeys(["copying_task", "backward_routes", "sab_step", "real_scores", "lock_in"], check_drawn)
CHECKS |= {"gradient_paths": check_drawn, "attention_maps": check_drawn, "released_code": check_released}


@pytest.mark.parametrize("name", [*CHECKS, "threshold", "credit_by_delay"])
def test_every_extreme_corner_and_preset_is_drawn(name):
    drive(name, CHECKS.get(name, check_drawn))


class Sigmoid(sab.SAB):
    def weigh(self, scores):
        return scores.sigmoid()


class Newest(sab.SAB):
    def score(self, provisional, keys):
        return torch.arange(keys.shape[1], dtype=keys.dtype).expand(len(keys), -1)


@pytest.mark.parametrize("kind", [sab.SAB, sab.ReleasedSAB, Sigmoid, Newest])
def test_a_readers_model_and_sequence_are_the_ones_that_are_drawn(kind):
    torch.manual_seed(0)
    model = kind(3, 8, 1, k_top=3, k_att=3, k_trunc=12, backend="reference").double()
    x = torch.randn(1, 25, 3, dtype=torch.float64, requires_grad=True)
    run = model(x)
    run.outputs[0, 19, 0].backward()

    paths = explorers.gradient_paths(model, x[0])
    paths.click(output_step=20)
    assert credits_of(paths) == pytest.approx(x.grad[0].norm(dim=-1).tolist(), rel=0.05, abs=1e-14)

    maps = explorers.attention_maps(model, x)
    maps.click(reading_step=20.2)
    drawn = [each["x"][0] for each in maps.drawn.panels[1].traces if each["type"] == "bar"]
    assert drawn == pytest.approx([weight for weight in run.attention[0, 19].tolist() if weight])
    for explorer in (paths, maps):
        for preset in explorer.presets:
            explorer.choose_preset(preset)
            assert title(explorer)
    assert (model.k_top, model.k_att, model.training) == (3, 3, True)


@pytest.mark.parametrize("make", [explorers.attention_maps, explorers.gradient_paths])
def test_a_readers_rule_that_counts_with_k_top_can_read_all(make):
    class Counting(sab.SAB):
        def weigh(self, scores):
            return sab.threshold_weights(scores, min(self.k_top, 1000))

    assert title(make(Counting(10, 8, 10)).at(k_top=0))


def test_steps_are_labelled_with_the_readers_tokens():
    model = sab.SAB(50, 8, 2, k_top=2)
    tokens = torch.tensor([41, 7, 7, 19, 0, 33, 28])
    shown = [each.text for each in words(explorers.gradient_paths(model, tokens))]
    assert {"41", "19", "33", "28"} <= set(shown)
    assert "4 “19”" in explorers.attention_maps(model, tokens).drawn.panels[0].y["ticktext"]
    with pytest.raises(ValueError, match="highest_token"):
        explorers.gradient_paths(model, torch.tensor([1, 50]))


@pytest.mark.parametrize("make", [explorers.gradient_paths, explorers.attention_maps])
def test_what_cannot_be_looked_inside_is_refused_and_one_step_is_enough(make):
    with pytest.raises(ValueError, match="model must be a sab"):
        make(sab.LSTM(3, 8, 1))
    with pytest.raises(ValueError, match="x is needed"):
        make(sab.SAB(3, 8, 1))
    with pytest.raises(ValueError, match="input_size=10"):
        make(x=torch.zeros(5, 3))
    assert "Step 1 reads" in title(make(x=torch.ones(1, 10)))


def test_reset_returns_to_the_view_that_a_lesson_opened():
    explorer = explorers.named("backward_routes", {"w": 0.7})
    explorer.set(w=0.9)
    explorer.buttons["Reset"].click()
    assert explorer.values == {"w": 0.7}
