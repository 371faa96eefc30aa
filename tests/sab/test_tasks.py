import gzip
import math
import unicodedata

import numpy as np
import pytest
import torch

from teachkit import sab
from teachkit.data import generator
from teachkit.experiments.sab import evaluate, preset, train
from teachkit.experiments.sab.inputs import make_task

TEXT = "".join(f"Línea {i}: déjà vu, 你好\n" for i in range(60))


def test_copying_layout():
    x, target = sab.Copying(4).example()
    symbols = target[0, -10:].tolist()
    assert set(symbols) <= set(range(1, 9))
    assert x[0].argmax(-1).tolist() == [*symbols, 0, 0, 0, 9] + [0] * 10
    assert target[0, :14].tolist() == [0] * 14


def test_copying_loss_covers_all_steps_and_accuracy_the_last_ten():
    task = sab.Copying(5)
    _, target = task.example()
    blank = torch.zeros(1, 25, 10)
    blank[..., 0] = 20
    assert task.metrics(blank, target)["accuracy"] == 0
    assert task.loss(blank, target).item() == pytest.approx(20 * 10 / 25)


def test_adding_has_one_mark_in_each_half():
    x, target = sab.Adding(9).batch(200, generator(0, "train"))
    assert x[:, :4, 1].sum(1).eq(1).all()
    assert x[:, 4:, 1].sum(1).eq(1).all()
    torch.testing.assert_close(target, x.prod(-1).sum(1))


def test_no_test_sequence_is_seen_in_training_or_validation():
    task = sab.Copying(1)
    batches = [task.batch(64, generator(0, "train", step)) for step in range(70)]
    batches += [*task.held_out("validation", 128), *task.held_out("test", 128)]
    rows = torch.cat([batch.target for batch in batches])
    assert len(rows.unique(dim=0)) == len(rows)


def text_task(tmp_path, content, **options):
    (tmp_path / "a.txt").write_bytes(content)
    return make_task("text", 8, tmp_path / "a.txt", **options)


def test_text_predicts_the_next_character_in_bits(tmp_path):
    task = text_task(tmp_path, TEXT.encode())
    x, target = next(task.held_out("train", 2))
    assert "".join(task.alphabet[i] for i in x.argmax(-1).flatten()) == TEXT[:16]
    assert "".join(task.alphabet[i] for i in target.flatten()) == TEXT[1:17]
    assert task.metrics(torch.zeros_like(x), target)["bpc"].item() == pytest.approx(math.log2(len(set(TEXT))))
    assert sum(task.describe()["sizes"].values()) == len(TEXT)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT[:-1],
        TEXT.replace("\n", "\n \n"),
        unicodedata.normalize("NFD", TEXT),
    ],
    ids=["bom", "crlf", "no-final-newline", "blank-lines", "decomposed"],
)
def test_text_as_people_save_it(tmp_path, saved):
    assert text_task(tmp_path, saved.encode()).describe() == text_task(tmp_path, TEXT.encode()).describe()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", r"a\.txt is empty"),
        ("déjà".encode("cp1252"), r"a\.txt is not UTF-8"),
        (TEXT.encode("utf-16"), r"a\.txt is not UTF-8"),
        ("abc".encode("utf-16-le"), r"a\.txt holds NUL"),
        (b"too short", "too few for length=8"),
    ],
)
def test_bad_text(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        text_task(tmp_path, content)


def test_characters_that_a_model_has_never_seen(tmp_path):
    with pytest.raises(ValueError, match="never seen: 'c'"):
        text_task(tmp_path, b"abc" * 200, alphabet="\nab")


def test_the_treebank_from_a_folder_or_the_hub(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    lines = {"train": ["a b c"] * 9, "validation": ["b c a"] * 3, "test": ["c a b"] * 3}
    for split, rows in lines.items():
        (tmp_path / f"ptb.{split[:5]}.txt").write_text("".join(f" {row} \n" for row in rows))
    tables = {split: datasets.Dataset.from_dict({"sentence": rows}) for split, rows in lines.items()}
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: datasets.DatasetDict(tables))
    assert make_task("ptb", 8).describe() == make_task("ptb", 8, tmp_path).describe()
    assert make_task("ptb", 8).describe()["sizes"] == {"train": 54, "validation": 18, "test": 18}


def test_text_from_a_named_hub_data_set_is_trained_on_and_found_again(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    table = datasets.Dataset.from_dict({"text": ["some words"] * 40})
    monkeypatch.setattr(datasets, "load_dataset", lambda path, **_: {"owner/name": table}[path])
    record = train(preset("text", length=5, hidden_size=4, steps=2), tmp_path, "owner/name")
    assert record["settings"]["data"]["sizes"] == {"train": 396, "validation": 22, "test": 22}
    assert evaluate(tmp_path) == record["values"]["test"]


def test_mnist_from_idx_files(mnist):
    folder, images, labels = mnist
    task = make_task("pmnist", 784, folder)
    x, target = next(task.held_out("test", 3))
    assert sorted(task.order) == list(range(784)) != list(task.order)
    assert task.order[:3].tolist() == [693, 85, 647]  # stored models depend on it
    np.testing.assert_allclose(x[..., 0], images[:3].reshape(3, -1)[:, task.order] / 127.5 - 1, atol=1e-6)
    assert target.tolist() == labels[:3].tolist()
    assert task.describe()["sizes"] == {"train": 18, "validation": 2, "test": 20}


def test_a_cut_image_file_is_named(mnist):
    path = mnist[0] / "train-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(gzip.decompress(path.read_bytes())[:-5]))
    with pytest.raises(ValueError, match=r"train-images-idx3-ubyte\.gz is cut short"):
        make_task("pmnist", 784, mnist[0])


def test_cifar_from_binary_files_or_the_hub(tmp_path, monkeypatch):
    datasets, pil = pytest.importorskip("datasets"), pytest.importorskip("PIL.Image")
    images = np.random.default_rng(0).integers(0, 256, (10, 32, 32, 3), np.uint8)
    for name in ("data_batch_1.bin", "test_batch.bin"):
        (tmp_path / name).write_bytes(b"".join(bytes([i]) + images[i].transpose(2, 0, 1).tobytes() for i in range(10)))
    table = datasets.Dataset.from_dict({"img": [pil.fromarray(image) for image in images], "label": range(10)})
    monkeypatch.setattr(datasets, "load_dataset", lambda *_, **__: table)
    for data in (tmp_path, None):
        x, target = next(make_task("cifar10", 1024, data).held_out("test", 10))
        np.testing.assert_allclose(x, images.reshape(10, 1024, 3) / 127.5 - 1, atol=1e-6)
        assert target.tolist() == list(range(10))


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no network")

    monkeypatch.setattr(pytest.importorskip("datasets"), "load_dataset", offline)
    with pytest.raises(ValueError, match=r"could not load ylecun/mnist .* local path"):
        make_task("pmnist", 784)
