import gzip
import os
import shlex
import struct
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

if find_spec("hypothesis"):  # the kernel tests do without it, so that they run on a bare GPU machine
    from hypothesis import settings

    settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
    settings.load_profile("quick")

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def mnist(tmp_path):
    """A folder of 20 random images in MNIST's format, partly gzipped, with the images and their labels."""
    folder, random = tmp_path / "mnist", np.random.default_rng(0)
    images, labels = random.integers(0, 256, (20, 28, 28), np.uint8), random.integers(0, 10, 20, np.uint8)
    folder.mkdir()
    for split in ("train", "t10k"):
        pixels = struct.pack(">4i", 2051, 20, 28, 28) + images.tobytes()
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(pixels))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 20) + labels.tobytes())
    return folder, images, labels


@pytest.fixture
def language_model():
    """Makes a small model with random weights, large enough for attention to matter."""
    transformers = pytest.importorskip("transformers")

    def make(family="qwen3", dtype=torch.float32, seed=0, **changes):
        sizes = {"vocab_size": 50, "hidden_size": 64, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16}
        sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
        sizes |= {"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}
        if family == "olmo3":
            sizes |= {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 6}
        torch.manual_seed(seed)
        config = transformers.AutoConfig.for_model(family, **sizes | changes)
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()

    return make


@pytest.fixture
def teachkit(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. Returns what it printed, or its error."""
    from teachkit import cli

    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["teachkit", *shlex.split(command)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or capsys.readouterr().out

    return run
