"""A small model with a tokenizer and some text, for the tests of SAS's training and evaluation."""

import json

import pytest
import torch

transformers = pytest.importorskip("transformers")
WORDS = ["alpha", "béta", "gamma", "δέλτα", "the", "secret", "number", "is"]


def sentence(seed, count=150):
    return " ".join(WORDS[i] for i in torch.randint(8, [count], generator=torch.Generator().manual_seed(seed)))


@pytest.fixture
def folder(tmp_path, language_model):
    """A model with a tokenizer of single bytes and a chat template, as a user would have one on disk."""
    tokenizers = pytest.importorskip("tokenizers")
    alphabet = ["<end>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    core = tokenizers.Tokenizer(tokenizers.models.BPE({each: n for n, each in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = tokenizers.pre_tokenizers.ByteLevel(False), tokenizers.decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>")
    tokenizer.chat_template = "{% for m in messages %}{{ m.role }}: {{ m.content }}<end>{% endfor %}"
    tokenizer.save_pretrained(tmp_path / "model")
    language_model("llama", vocab_size=257).save_pretrained(tmp_path / "model")
    (tmp_path / "text.jsonl").write_text("\n".join(json.dumps({"text": sentence(n)}) for n in range(40)))
    return tmp_path
