"""Downloads a data set from the Hugging Face Hub."""

from textwrap import shorten
from typing import Any


def load_dataset(name: str, /, **options: Any) -> Any:
    try:
        import datasets
    except ModuleNotFoundError:
        raise ValueError(
            f"downloading {name} needs datasets: pip install datasets pillow, or give a local path as data"
        ) from None
    try:
        return datasets.load_dataset(name, **options)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        cause = shorten(str(error), 300)
        raise ValueError(f"could not load {name} from the Hub ({cause}): give a local path as data") from None
