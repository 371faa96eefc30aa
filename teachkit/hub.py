"""Standard data sets, from the Hugging Face Hub."""

from typing import Any


def load_dataset(name: str, **options: Any) -> Any:
    try:
        import datasets
    except ModuleNotFoundError:
        raise ValueError(
            f"downloading {name} needs `pip install datasets[vision]`; or give a local path as data"
        ) from None
    try:
        return datasets.load_dataset(name, **options)
    except OSError as error:
        raise ValueError(f"could not download {name} ({error}): give a local path as data") from None
