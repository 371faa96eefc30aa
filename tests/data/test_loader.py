import gzip
import json
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pandas
import psutil
import pytest

from teachkit import checks
from teachkit.data.loader import load
from teachkit.experiments.sas.corpus import Corpus
from teachkit.sab.tasks.text import Characters, load_text

TEXTS = [f'"Café {n}," she said;\tand\nthen NA' for n in range(38)] + ["NA", "007"]
TABLE = pandas.DataFrame({"id": range(40), "text": TEXTS})
FORMS = {
    "a.jsonl": TABLE.to_json(orient="records", lines=True).encode(),
    "a.json": TABLE.to_json(orient="records", indent=2).encode(),
    "strings.json": json.dumps(TEXTS).encode(),
    "a.jsonl.txt": TABLE.to_json(orient="records", lines=True).encode(),
    "json-lines.txt": TABLE.to_json(orient="records", lines=True).encode(),
    "a.csv": TABLE.to_csv(index=False).encode(),
    "EXCEL.CSV": TABLE.to_csv(sep=";", header=["ID", " Text"]).replace("\n", "\r\n").encode("utf-8-sig"),
    "body.csv": TABLE.to_csv(index=False, header=["id", "body"]).encode(),
    "one-column.csv": TABLE[["text"]].to_csv(index=False).encode(),
    "a.tsv": TABLE.to_csv(index=False, sep="\t").encode(),
    "excel.txt": TABLE.to_csv(index=False, sep="\t").replace("\n", "\r\n").encode(),
    "commas.txt": TABLE.to_csv(index=False).encode(),
    "counts.csv": TABLE.to_csv(index=False, header=["messages", "body"]).encode(),
    "a.parquet": TABLE.to_parquet(),
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_texts_alone(tmp_path, name):
    write(tmp_path, {name: FORMS[name], f"{name}.gz": gzip.compress(FORMS[name]), "plain.txt": "\n".join(TEXTS)})
    for file in (name, f"{name}.gz"):
        assert load(tmp_path / file).parts == {"whole": TEXTS}
        assert load_text("text", tmp_path / file) == load_text("text", tmp_path / "plain.txt")


def test_quotation_marks_in_an_unquoted_tsv_and_a_book_in_one_cell(tmp_path):
    write(tmp_path, {"a.tsv": 'id\ttext\n1\t"Yes," he said\n2\t"No\n', "a.csv": "text\n" + "x" * 200_000})
    assert load(tmp_path / "a.tsv").parts["whole"] == ['"Yes," he said', '"No']
    assert load(tmp_path / "a.csv").parts["whole"] == ["x" * 200_000]


def test_a_quotation_that_runs_over_rows_of_a_tsv_loses_none(tmp_path):
    write(tmp_path, {"a.tsv": 'id\ttext\n1\t"One\n2\ttwo\n3\tthree\n4\tfour"\n'})
    assert load(tmp_path / "a.tsv").parts["whole"] == ['"One', "two", "three", 'four"']


@pytest.mark.parametrize("prose", ["\tOne.\n\tTwo.", "Tyger, tyger\nBurning, bright", "a;\nb;", "A\tB\nC"])
def test_prose_with_tabs_or_commas_is_no_table(tmp_path, prose):
    assert load(write(tmp_path, {"a.txt": prose}) / "a.txt").parts["whole"] == [prose]


def test_a_column_that_is_not_obvious_must_be_named(tmp_path):
    path = write(tmp_path, {"a.csv": "title,body\nOne,first\nTwo,second\n", "a.txt": "words"}) / "a.csv"
    with pytest.raises(ValueError, match="choose one of 'title', 'body' with --column"):
        load(path)
    with pytest.raises(ValueError, match=r"\('title', 'body'\), got 'txt'"):
        load(path, "txt")
    with pytest.raises(ValueError, match="is plain text, so it has no column 'body'"):
        load(tmp_path / "a.txt", "body")
    assert load(path, "body").parts["whole"] == ["first", "second"]


def test_chats_come_from_json_and_parquet_and_sab_refuses_them(tmp_path):
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    table = pandas.DataFrame({"messages": [chat], "text": ["ignored"]})
    write(tmp_path, {"a.jsonl": table.to_json(orient="records", lines=True), "a.parquet": table.to_parquet()})
    assert load(tmp_path / "a.jsonl").parts == load(tmp_path / "a.parquet").parts == {"whole": [chat]}
    for packed in (chat, {"messages": chat}):
        write(tmp_path, {"a.csv": pandas.DataFrame({"messages": [json.dumps(packed)]}).to_csv()})
        assert load(tmp_path / "a.csv").parts == {"whole": [chat]}
    with pytest.raises(ValueError, match="holds chat messages"):
        load_text("text", tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b"", "is empty"),
        ("a.csv", b"id,text\n", "is empty"),
        ("a.jsonl", '{"text": "é"}'.encode("latin-1"), "not UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n\n{"body": "b"}', "line 3 must have a string under 'text'"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "b', "line 2 is not JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "cut \\ud83d"}', "line 2 holds half of a character"),
        ("a.jsonl", b'{"messages": [{"role": "user", "content": null}]}', 'line 1 must have .* "content"'),
        ("a.csv", b"text\nYes, he said\n", "must be quoted"),
        ("a.csv", b'id,text\n1,"cut short', "not a table"),
        ("a.csv", b"1,There is no header.\n2,None at all.\n", "with --column"),
        ("a.csv", b"Reviews\nid;text\n1;Good\n2;Bad\n", "starts with a title"),
        ("a.csv", b"Reviews\n\nid;text\n1;Good\n2;Bad\n", "starts with a title"),
        ("a.txt", b"Reviews\t\nid\ttext\n1\tGood\n", "starts with a title"),
        ("a.csv", b'id,text\n1,"One\n2,two"\n', "line 2 opens a quotation mark"),
        ("a.tsv", b'text\n"One\ntwo"\n', "line 2 opens a quotation mark"),
        ("a.tsv", b"messages\n[{'role': 'user', 'content': 'Hi'}]", "row 2 holds a chat that is not JSON"),
        ("a.csv", b"text,text\na,b\n", "two columns named 'text'"),
        ("a.parquet", FORMS["a.parquet"][:-20], "cut short or is not a Parquet file"),
        ("a.jsonl.gz", gzip.compress(FORMS["a.jsonl"])[:-20], "gzip file that is cut short"),
        ("a.pdf", b"%PDF-1.7 ...", "is a PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=rf"{name}.*{message}"):
        load(write(tmp_path, {name: content}) / name)


def test_archives_are_named_as_such(tmp_path):
    book = write(tmp_path, {"book.txt": "words"}) / "book.txt"
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped, tarfile.open(tmp_path / "a.tar.gz", "w:gz") as tarred:
        zipped.write(book)
        tarred.add(book)
    for name, message in {"a.zip": "zip archive", "a.tar.gz": "tar archive"}.items():
        with pytest.raises(ValueError, match=message):
            load(tmp_path / name)


def test_a_folder_of_books_is_one_corpus(tmp_path):
    books = {"cache-invalidation.txt": "a" * 50, "constraints.txt": "b" * 50, "latest-news.txt": "c" * 50}
    loaded = load(write(tmp_path, books | {"more/emma.txt": "d" * 44, ".DS_Store": b"\0", "README.md": "about"}))
    splits = loaded.split()
    assert splits["train"] == ["\n\n".join([*books.values(), "d" * 24])]
    assert splits["validation"] == splits["test"] == ["d" * 10]
    assert "4 files (cache-invalidation.txt" in loaded.summary(splits)
    assert "4 documents. Characters: train 180, validation 10, test 10. Left out: README.md." in loaded.summary(splits)


@pytest.mark.parametrize(
    "names",
    [
        ("Training.TXT", "my_DEV.txt", "testing-1.txt"),
        ("trainData.txt", "valData.txt", "PTBTestData.txt"),
        ("ptb.train.txt", "ptb.valid.txt", "ptb.test.txt"),
        ("train/latest.txt", "val/a.txt", "test/constraints.txt"),
    ],
)
def test_splits_are_named_by_whole_words(tmp_path, names):
    write(tmp_path, dict(zip(names, "abc", strict=True)) | {"ptb.char.train.txt": "a _", "notes.txt": "x"})
    assert load(tmp_path).split() == {"train": ["a"], "validation": ["b"], "test": ["c"]}
    assert load(tmp_path).left_out == [Path("notes.txt"), Path("ptb.char.train.txt")]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train.txt", "test.txt", "emma.txt"], "and none for validation"),
        (["train_valid_test.txt"], "is named for train and validation and test"),
        (["traindata.txt", "testdata.txt"], "look like splits"),
        ([], "holds no data files"),
    ],
)
def test_a_folder_with_unclear_splits_is_refused(tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        load(write(tmp_path, dict.fromkeys(names, "words")))


def test_a_linked_subfolder_is_read_once(tmp_path):
    write(tmp_path, {"data/a.txt": "a", "elsewhere/b.txt": "b"})
    (tmp_path / "data/more").symlink_to(tmp_path / "elsewhere")
    assert load(tmp_path / "data").parts == {"whole": ["a", "b"]}
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "data")
    with pytest.raises(ValueError, match="are the same folder"):
        load(tmp_path / "data")


@pytest.mark.parametrize(
    ("group", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/docker/1", "memory/memory.limit_in_bytes")]
)
def test_a_folder_is_refused_when_its_files_together_pass_a_containers_limit(tmp_path, monkeypatch, group, file):
    limit = psutil.Process().memory_info().rss + 60_000_000
    write(tmp_path, {"own": group, file: str(limit), "job/step/memory.max": "max\n"})
    write(tmp_path, {f"data/{name}.txt": "x" * 2_000_000 for name in "abcd"})
    monkeypatch.setattr(checks, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(checks, "GROUPS", tmp_path)
    assert load(tmp_path / "data/a.txt").files
    with pytest.raises(ValueError, match=r"as far as .* needs 0\.1 GB"):
        load(tmp_path / "data")


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="no ulimit -v")
def test_a_limit_on_the_address_space_leaves_what_is_not_mapped_yet(monkeypatch):
    limit = psutil.Process().memory_info().vms + 100_000_000
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, kind: (limit, limit))
    assert checks.main_memory() == pytest.approx((1e8, 1e8), rel=0.2)


def test_rows_are_split_at_random_with_none_lost_or_shared(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path, {"a.csv": FORMS["a.csv"]})))
    splits = load("~/a.csv").split()
    assert [len(documents) for documents in splits.values()] == [36, 2, 2]
    assert sorted(text for documents in splits.values() for text in documents) == sorted(TEXTS)
    assert splits["train"] != TEXTS[:36]


def test_the_hub(monkeypatch):
    datasets = pytest.importorskip("datasets")

    def stand_in(path, name, split):
        if path == "a/script":
            raise RuntimeError("Dataset scripts are no longer supported, but found script.py")
        return {("a/b", "c", "train"): datasets.Dataset.from_pandas(TABLE)}[path, name, split]

    monkeypatch.setattr(datasets, "load_dataset", stand_in)
    assert load("a/b:c").parts == {"whole": TEXTS}
    with pytest.raises(ValueError, match=r"a/script from the Hub \(Dataset scripts"):
        load("a/script")
    with pytest.raises(ValueError, match=r"data/missing\.csv does not exist"):
        load("data/missing.csv")


def test_text_and_json_lines_have_the_checksums_that_release_0_1_stored_in_its_runs(tmp_path):
    lines = "".join(f"{json.dumps({'text': text})}\n" for text in ["", *TEXTS])
    write(tmp_path, {"a.txt": "\n\n".join(TEXTS), "a.jsonl": lines})
    tokenizer = SimpleNamespace(chat_template=None)
    assert Corpus(tmp_path / "a.txt", tokenizer, 4).describe()["crc32"] == 1707943089
    assert Corpus(tmp_path / "a.jsonl", tokenizer, 4).describe()["crc32"] == 1904373721
    characters = Characters(load_text("text", tmp_path / "a.txt"), 8)
    assert characters.describe()["crc32"] == [3739702926, 2641404140, 1127811740]
