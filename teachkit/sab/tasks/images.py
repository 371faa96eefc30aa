"""Images read one pixel at a time: permuted MNIST or Fashion-MNIST, and CIFAR-10 in order."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import adaptive_avg_pool2d

from teachkit.data.loader import load_dataset
from teachkit.sab.tasks.task import BATCH, Batch, Task

HUB = {  # the data set and its column
    "pmnist": ("ylecun/mnist", "image"),
    "pfashion": ("zalando-datasets/fashion_mnist", "image"),
    "cifar10": ("uoft-cs/cifar10", "img"),
}
Labelled = tuple[np.ndarray, np.ndarray]  # uint8 images [count, channels, side, side], and labels [count]


def read_rows(folder: Path, pattern: str, header: int, row: int) -> np.ndarray:
    """The fixed-size rows of bytes in the files that match, which may be gzipped."""
    paths = {path.name.removesuffix(".gz"): path for path in sorted(folder.glob(pattern)) if path.is_file()}
    if not paths:
        raise ValueError(
            f"{folder} has no file like {pattern}: give the folder of MNIST's IDX or CIFAR-10's binary files"
        )
    parts = []
    for path in paths.values():
        try:
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            parts.append(np.frombuffer(data, np.uint8, offset=header).reshape(-1, row))
        except (EOFError, ValueError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is cut short or damaged: {error}") from None
    return np.concatenate(parts)


def load_images(name: str, data: Path | None, split: str) -> Labelled:
    """The "train" or "test" split, from the Hub or from a folder of the files that the data set's authors publish."""
    if data is None:
        repository, column = HUB[name]
        table = load_dataset(repository, split=split)
        images = np.stack([np.atleast_3d(np.asarray(image)) for image in table[column]])
        return images.transpose(0, 3, 1, 2), np.array(table["label"])
    if name == "cifar10":
        rows = read_rows(data, "data_batch_*.bin" if split == "train" else "test_batch.bin", 0, 1 + 3 * 32 * 32)
        return rows[:, 1:].reshape(-1, 3, 32, 32), rows[:, 0]
    prefix = "train" if split == "train" else "t10k"
    images = read_rows(data, f"{prefix}-images*", header=16, row=28 * 28)
    labels = read_rows(data, f"{prefix}-labels*", header=8, row=1)
    if len(images) != len(labels):
        raise ValueError(f"{data} has {len(images)} {split} images but {len(labels)} labels")
    return images.reshape(-1, 1, 28, 28), labels[:, 0]


class Pixels(Task):
    """Name the class after the last pixel. The last tenth of the training images is the validation set."""

    output_size = 10
    metric = "accuracy"
    test_size = None

    def __init__(self, train: Labelled, test: Labelled, length: int, permute: bool) -> None:
        """A `length` below the number of pixels shrinks the images by averaging."""
        images, labels = train
        self.side = round(length**0.5)
        if self.side**2 != length or self.side > images.shape[-1]:
            raise ValueError(f"length must be a square number up to {images.shape[-1] ** 2}, got {length}")
        cut = len(images) * 9 // 10
        self.splits = {"train": (images[:cut], labels[:cut]), "validation": (images[cut:], labels[cut:]), "test": test}
        self.input_size = images.shape[1]
        # RandomState's stream is frozen for good, so a stored model meets the permutation it was trained on.
        self.order = np.random.RandomState(0).permutation(length) if permute else np.arange(length)

    def sequences(self, split: str, rows: Tensor) -> Batch:
        images, labels = (torch.from_numpy(array[rows.numpy()]) for array in self.splits[split])
        shrunk = adaptive_avg_pool2d(images / 127.5 - 1, self.side)
        pixels = shrunk.flatten(2).transpose(1, 2)  # [batch, time, channels]
        return Batch(pixels[:, self.order], labels.long())

    def batch(self, size: int, random: Generator) -> Batch:
        return self.sequences("train", torch.randint(len(self.splits["train"][0]), (size,), generator=random))

    def held_out(self, split: str, size: int) -> Iterator[Batch]:
        for rows in torch.arange(len(self.splits[split][0]))[:size].split(BATCH):
            yield self.sequences(split, rows)

    def describe(self) -> dict[str, Any]:
        sizes = {split: len(labels) for split, (_, labels) in self.splits.items()}
        return {"sizes": sizes, "crc32": [zlib.crc32(images.tobytes()) for images, _ in self.splits.values()]}
