import gzip
import os
import struct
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
