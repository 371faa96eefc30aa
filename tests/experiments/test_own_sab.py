"""A user's own task, Dataset or subclass, through `train`, `evaluate` and `credit.trace`."""

import itertools
import math
import shutil

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from teachkit import sab
from teachkit.experiments import records
from teachkit.experiments.sab import evaluate, preset, train
from teachkit.experiments.sab.training import start
from teachkit.sab import credit
from teachkit.sab.tasks.examples import split_up

QUICK = preset(hidden_size=16, score_size=4, steps=80, warmup=0, learning_rate=0.03, validate_every=40)
BRIEF = QUICK.but(steps=2, validation_size=4)


class FirstSign(sab.Task):
    """Ignores `random` and returns a plain pair, as a first attempt would."""

    input_size = 1
    output_size = 2

    def batch(self, size, random):
        x = torch.randn(size, 3, 1).sign()
        return x, (x[:, 0, 0] > 0).long()


class DotProduct(sab.SAB):
    def __init__(self, *sizes, **settings):
        super().__init__(*sizes, **settings)
        self.score_query = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.hidden_size, self.score_size))

    def score(self, provisional, keys):
        return (keys * self.score_query(provisional)[:, None]).sum(-1)

    def weigh(self, scores):
        return sab.top_k_softmax(scores, self.k_top)


def signs(count=200):
    return torch.randn(count, 3, 2, generator=torch.Generator().manual_seed(0)).sign()


def test_a_task_is_learned_and_is_needed_again_for_evaluation(tmp_path):
    record = train(QUICK, tmp_path, task=FirstSign())
    assert record["values"]["test"]["accuracy"] == 1
    assert evaluate(tmp_path, task=FirstSign()) == record["values"]["test"]
    assert evaluate(sab.load(tmp_path), task=FirstSign()) == record["values"]["test"]
    assert train(QUICK, tmp_path, task=FirstSign(), resume=True) == record
    for call in (lambda: evaluate(tmp_path), lambda: train(QUICK, tmp_path)):
        with pytest.raises(ValueError, match="pass it as task="):
            call()


TARGETS = {
    "the last step's class": lambda x: (x[:, 0, 0] > 0).long(),
    "every step's class": lambda x: (x[..., 0] > 0).int(),
    "some steps' classes": lambda x: torch.where(x[..., 1] > 0, (x[..., 0] > 0).long(), -100),
    "the last step's number": lambda x: x[:, 0, 0].double(),
    "the last step's vector": lambda x: x[:, -1],
    "every step's number": lambda x: x[..., :1],
    "as many numbers as steps, at the last": lambda x: x[:, None, :, 0],
    "every step's vector": lambda x: x,
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_dataset_is_learned(name, tmp_path):
    dataset = TensorDataset(signs(), TARGETS[name](signs()))
    test = train(QUICK, tmp_path, task=dataset)["values"]["test"]
    assert test["accuracy"] == 1 if "class" in name else test["mse"] < 0.05
    assert evaluate(tmp_path, task=dataset) == test


def sentences(count=300):
    random = torch.Generator().manual_seed(0)
    return [torch.randint(4, (2 + row % 4,), generator=random) for row in range(count)]


def test_tokens_of_different_lengths_are_learned(tmp_path):
    record = train(QUICK, tmp_path, task=[(tokens.tolist(), int(tokens[-2])) for tokens in sentences()])
    assert record["values"]["test"]["accuracy"] == 1
    assert (record["settings"]["input_size"], record["settings"]["length"]) == (4, 5)
    assert evaluate(tmp_path, task=[([0, 1, 0], 1), ([0, 1], 0)] * 20)["accuracy"] == 1  # with fewer tokens


@pytest.mark.parametrize("each_step", [False, True])
@pytest.mark.parametrize("floats", [False, True])
def test_padding_changes_no_score(floats, each_step):
    """Against each sequence run alone, over two batches."""
    model = sab.SAB(4, 8, 1 if floats else 4, k_att=1)
    pairs = []
    losses = []
    for tokens in sentences(70):
        steps = slice(None) if each_step else -1
        target = (tokens.float() if floats else tokens).flip(0)[steps]
        outputs = model(nn.functional.one_hot(tokens, 4).float()[None]).outputs[0, steps]
        loss = (outputs[..., 0] - target) ** 2 if floats else nn.CrossEntropyLoss(reduction="none")(outputs, target)
        losses += loss.flatten().tolist()
        pairs.append((tokens, target))
    scores = evaluate(model, task=dict.fromkeys(["train", "validation", "test"], pairs))
    assert scores["loss"] == pytest.approx(sum(losses) / len(losses), rel=1e-4)


def test_ignored_targets_do_not_count():
    """The model always answers class 0. The first batch has 64 right answers, and the second 3 wrong ones."""
    model = sab.LSTM(2, 4, 2)
    model.readout.weight.data.zero_()
    model.readout.bias.data = torch.tensor([3.0, 1.0]).log()
    examples = TensorDataset(signs(65), torch.tensor([[0, -100, -100]] * 64 + [[1, 1, 1]]))
    scores = evaluate(model, task=dict.fromkeys(["train", "validation", "test"], examples))
    loss = -(64 * math.log(3 / 4) + 3 * math.log(1 / 4)) / 67
    assert scores == pytest.approx({"accuracy": 64 / 67, "loss": loss}, rel=1e-4)


def test_a_datasets_test_examples_are_not_trained_on(tmp_path):
    """The labels are random, so they can be memorised but not predicted."""
    random = torch.Generator().manual_seed(0)
    dataset = TensorDataset(torch.randn(100, 2, 30, generator=random), torch.randint(10, (100,), generator=random))
    train(QUICK.but(snapshot_at=[80]), tmp_path, task=dataset)
    memorised = sab.load(tmp_path, step=80)
    x, labels = dataset.tensors
    assert (memorised(x).outputs[:, -1].argmax(-1) == labels).float().mean() > 0.7
    assert evaluate(memorised, task=dataset)["accuracy"] < 0.5


class Watched(sab.SAB):
    """Notes the first number of each sequence that it is given."""

    seen: set[float]

    def forward(self, x, state=None):
        self.seen.update(x[:, 0, 0].tolist())
        return super().forward(x, state)


def test_a_dataset_that_has_grown_is_not_tested_on_its_training_examples(tmp_path, monkeypatch):
    """One more example shuffles the splits anew."""
    examples = [(torch.full([2, 1], float(number)), number % 2) for number in range(301)]
    train(BRIEF, tmp_path, task=examples[:300])
    trained_on = {float(x[0]) for x, _ in split_up(examples[:300])["train"]}
    would_be_tested = {float(x[0]) for x, _ in split_up(examples)["test"]}
    assert would_be_tested & trained_on

    monkeypatch.setattr(Watched, "seen", set(), raising=False)
    evaluate(tmp_path, task=examples, model=Watched)
    assert Watched.seen == would_be_tested - trained_on
    with pytest.raises(ValueError, match="trained on all"):
        evaluate(tmp_path, task=list(split_up(examples[:300])["train"]))


def test_other_text_is_not_tested_on_the_training_text(tmp_path, capsys):
    lines = [f"This is line {number}.\n" for number in range(6000)]
    book = tmp_path / "book.txt"
    book.write_text("".join(lines[:2000]))
    train(preset("text", length=5, hidden_size=4, steps=2), tmp_path / "run", book)

    book.write_text("".join(lines[:1500]))
    with pytest.raises(ValueError, match="trained on this data's test text"):
        evaluate(tmp_path / "run" / "model.safetensors", data=book)
    book.write_text("".join(lines))
    assert evaluate(tmp_path / "run", data=book) == evaluate_whole(tmp_path / "run", book)
    assert "Left out" not in capsys.readouterr().err
    book.write_text("".join(lines[2000:] + lines[:100]))
    assert evaluate(tmp_path / "run", data=book) != evaluate_whole(tmp_path / "run", book)
    assert "Left out of the test" in capsys.readouterr().err


def evaluate_whole(run, data):
    """A model's file on its own does not say what it was trained on."""
    return evaluate(shutil.copy(run / "model.safetensors", run / "copy.safetensors"), data=data)


def test_a_dataset_with_one_example_changed_is_another_run(tmp_path):
    x = signs()
    train(BRIEF, tmp_path, task=TensorDataset(x, x[:, 0, 0].clone()))
    x[7, 1, 1] = 5
    with pytest.raises(ValueError, match="other data"):
        train(BRIEF, tmp_path, task=TensorDataset(x, x[:, 0, 0]), resume=True)


@pytest.mark.parametrize(
    ("task", "message"),
    [
        (FirstSign, "an instance of sab.Task"),
        (TensorDataset(signs(2), torch.zeros(2)), "at least 3 examples, got 2"),
        (TensorDataset(signs(9)), r"a pair \(x, target\)"),
        (TensorDataset(torch.zeros(9, 3), torch.zeros(9)), r"\[time, input_size\], got \[3\]"),
        (TensorDataset(signs(9), torch.zeros(9, 2).long()), r"all be for the last step.* got \[2\] for 3 steps"),
        (TensorDataset(signs(9), torch.full([9], -1)), "a class must be from 0 to 1.* got -1"),
        (TensorDataset(signs(9), torch.full([9], math.nan)), "must be finite"),
        ([(torch.zeros(3, size), 0) for size in range(1, 9)], "must be like the first"),
        ([([0, -1], 0)] * 9, "token must be .* got -1"),
        ([([1, 2], 0)] * 8 + [([], 0)], "at least one step"),
        ([([1, 2], [0, 1])] * 8 + [([1, 2, 3], [0, 1])], r"got \[2\] for 2 steps, \[2\] for 3 steps"),
        (TensorDataset(torch.zeros(9, 12, 12), torch.zeros(9, 12)), "could mean two things"),
        (TensorDataset(torch.zeros(9, 12, 3), torch.zeros(9, 12)), "could mean two things"),
    ],
)
def test_a_bad_task_is_refused_before_anything_is_written(task, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(BRIEF, tmp_path, task=task)
    assert not list(tmp_path.iterdir())


def test_a_given_task_sets_the_length_and_a_curriculum_cannot_replace_it(tmp_path):
    with pytest.raises(ValueError, match="set curriculum=0"):
        train(BRIEF.but(curriculum=0.5), tmp_path, task=FirstSign())
    record = train(BRIEF.but(curriculum=0.5), tmp_path, task=sab.Copying(3))
    assert record["settings"]["length"] == 3
    assert evaluate(tmp_path) == record["values"]["test"]


def test_a_subclass_trains_and_comes_back_as_itself(tmp_path):
    record = train(BRIEF.but(length=2, snapshot_at=[0]), tmp_path, model=DotProduct)
    trained = sab.load(tmp_path, model=DotProduct)
    first = sab.load(tmp_path, step=0, model=DotProduct)
    assert not torch.equal(trained.score_query[1].weight, first.score_query[1].weight)
    assert evaluate(tmp_path, model=DotProduct) == record["values"]["test"]
    with pytest.raises(ValueError, match="pass model=DotProduct"):
        evaluate(tmp_path)
    with pytest.raises(ValueError, match="holds another run"):
        train(BRIEF.but(length=2, snapshot_at=[0]), tmp_path)

    x = sab.Copying(2).example().x
    weights = [edge.weight for edge in credit.trace(trained.eval(), x[0], 22, 1).reads if edge.step == 22]
    last = trained(x).attention[0, -1]
    assert weights == pytest.approx(last[last > 0].tolist(), abs=1e-5)


def test_own_code_starts_afresh_and_the_earlier_runs_are_kept(tmp_path, capsys):
    config = {}

    class Sharp(sab.SAB):
        def weigh(self, scores):
            return (config["sharpness"] * scores).softmax(-1)

    out = tmp_path / "run"
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    made = []
    for config["sharpness"] in (1, 30, 900):
        made.append(train(BRIEF.but(length=2), out, model=Sharp))
    assert len({record["values"]["test"]["loss"] for record in made}) == 3
    assert [records.load(tmp_path / name / "result.json") for name in ("run.1", "run.2", "run")] == made
    assert f"Moved the earlier run to {out}.2" in capsys.readouterr().err
    assert (out / "notes.txt").exists()
    config["sharpness"] = 1
    assert evaluate(tmp_path / "run.1", model=Sharp) == made[0]["values"]["test"]


def test_own_code_goes_on_when_told_to_resume(tmp_path):
    recipe = BRIEF.but(length=2, steps=6)
    stopped = start(recipe, sab.Copying(2), tmp_path / "run", model=DotProduct)
    stopped.progress.skipped = 7  # a mark that a fresh run would not have
    list(itertools.islice(stopped, 3))
    values = train(recipe, tmp_path / "run", model=DotProduct, resume=True)["values"]
    assert (values["step"], values["skipped"]) == (6, 7)
    assert not (tmp_path / "run.1").exists()


def test_bad_input_moves_nothing(tmp_path):
    train(BRIEF, tmp_path / "run", task=FirstSign())
    for changes in ({"length": 50}, {"curriculum": 0.5}):
        with pytest.raises(ValueError, match=next(iter(changes))):
            train(BRIEF.but(**changes), tmp_path / "run", task=FirstSign())
    with pytest.raises(ValueError, match="DotProduct replaces the threshold rule"):
        train(BRIEF.but(gradient_floor=0.5), tmp_path / "run", model=DotProduct)
    assert not (tmp_path / "run.1").exists()


def test_evaluation_finds_the_runs_own_data_and_column(tmp_path):
    table = tmp_path / "notes.csv"
    table.write_text("left,right\n" + "some words here,other text there\n" * 40)
    record = train(preset("text", length=5, hidden_size=4, steps=2), tmp_path / "run", table, column="right")
    assert set(record["settings"]["data"]["alphabet"]) == set("other text there\n")
    assert evaluate(tmp_path / "run") == evaluate(tmp_path / "run", data=table) == record["values"]["test"]
    table.write_text("left,right\n" + "some words here,there other text\n" * 40)
    with pytest.raises(ValueError, match="has changed since training"):
        evaluate(tmp_path / "run")
