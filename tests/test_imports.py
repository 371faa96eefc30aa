import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [  # each may import from its own package, and from the layers below
    {"__main__"},
    {"cli"},
    {"figures", "doctor", "site", "exercises"},
    {"explorers", "lab"},
    {"plots"},
    {"experiments"},
    {"sab", "sas", "papers"},
    {"backends", "data", "storage", "optional"},
    {"checks", "migrations", "__init__", "__version__"},
]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((start + each.name).split(".") for each in node.names)


def test_imports_run_one_way():
    depth = {name: number for number, layer in enumerate(LAYERS) for name in layer}
    for path in (ROOT / "teachkit").rglob("*.py"):
        own = path.relative_to(ROOT).parts[1].removesuffix(".py")
        used = {name[1] for name in imported(path) if name[0] == "teachkit"} - {own}
        assert [name for name in used if depth[name] <= depth[own]] == [], path
    for path in (ROOT / "kernels").rglob("*.py"):
        assert "teachkit" not in [name[0] for name in imported(path)], path


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions, and those for type checking, count too."""
    paths = {module_of(path): path for path in (ROOT / "teachkit").rglob("*.py")}
    needs = {}
    for module, path in paths.items():
        longest = (
            next((".".join(n[:end]) for end in range(len(n), 0, -1) if ".".join(n[:end]) in paths), None)
            for n in imported(path)
        )
        needs[module] = set(longest) - {None, module}
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(paths)


def test_the_training_loop_imports_neither_paper():
    program = "import sys, teachkit.experiments.loop, teachkit.experiments.folders; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"teachkit.sab", "teachkit.sas"} & set(loaded)


@pytest.mark.parametrize(
    ("program", "unwanted"),
    [
        ("import teachkit.cli", {"torch"}),
        (
            "import teachkit.sab, teachkit.sas, teachkit.experiments.registry",
            {"plotly", "ipywidgets", "IPython", "numba", "triton", "transformers", "datasets"},
        ),
        (  # so no first picture waits for a compiler, or needs a library that is optional
            "from teachkit.explorers import *; "
            "assert all(make().figure for make in EXPLORERS.values()); LiveTraining(); LiveGates()",
            {"numba", "triton", "transformers"},
        ),
    ],
)
def test_imports_are_lazy(program, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"import sys; {program}; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())
