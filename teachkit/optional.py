"""Libraries that only some features need."""

from importlib.util import find_spec


def require(*names: str) -> None:
    if missing := [name for name in names if find_spec(name) is None]:
        raise ModuleNotFoundError(f"this needs {' and '.join(missing)}: pip install {' '.join(missing)}")
