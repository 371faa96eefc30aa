"""Arrays of small whole numbers as text, so that a record can hold many of them."""

import base64
import lzma
import math

import numpy as np

from teachkit.experiments.records import Stored


def pack(array: np.ndarray) -> Stored:
    """The array must fit in int8 or uint8, and have that dtype."""
    data = base64.b85encode(lzma.compress(array.tobytes())).decode()
    return {"dtype": str(array.dtype), "shape": list(array.shape), "lzma_base85": data}


def unpack(stored: Stored) -> np.ndarray:
    data = lzma.decompress(base64.b85decode(stored["lzma_base85"]))
    return np.frombuffer(data, stored["dtype"], math.prod(stored["shape"])).reshape(stored["shape"])
