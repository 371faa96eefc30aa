"""Runs lessons, each in a kernel of its own."""

import os
from functools import partial
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbformat import NotebookNode
from tqdm.contrib.concurrent import thread_map
from traitlets.config import Config

from teachkit import lab

MOST_KERNELS = 4  # at a time: each takes up to 1 GB


def run(path: Path, first: str = "") -> NotebookNode:
    """The executed notebook. `first` is code to run before its cells."""
    lab.prefer_own_kernel()
    notebook = read(path)
    if not any(cell.cell_type == "code" for cell in notebook.cells):
        return notebook
    notebook.cells.insert(0, nbformat.v4.new_code_cell(first))
    started = []
    client = NotebookClient(
        notebook,
        kernel_name="python3",
        record_timing=False,
        coalesce_streams=True,
        store_widget_state=False,
        config=Config(KernelManager={"transport_encryption": "auto"}),
        on_cell_execute=lambda cell, cell_index: started.append(cell_index),
    )
    try:
        client.execute(env=os.environ | {"OMP_NUM_THREADS": "1"})
    except (CellExecutionError, DeadKernelError):
        errors = [each for each in notebook.cells[started[-1]].outputs if each.output_type == "error"]
        cause = f"{errors[0].ename}: {errors[0].evalue}" if errors else "its kernel died"
        opening = notebook.cells[started[-1]].source.strip().splitlines()[0]
        raise ValueError(f"{path.name} stopped in cell {started[-1]}, which begins `{opening}`: {cause}") from None
    del notebook.cells[0]
    for count, cell in enumerate((cell for cell in notebook.cells if cell.cell_type == "code"), start=1):
        for numbered in (cell, *(output for output in cell.outputs if "execution_count" in output)):
            numbered.execution_count = count  # as if `first` had not run
    return notebook


def read(path: Path) -> NotebookNode:
    try:
        return nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError):
        raise ValueError(f"{path} is not a notebook that can be read") from None


def run_for_site(paths: list[Path], folder: Path) -> dict[str, NotebookNode]:
    """The executed notebooks, by file name. Each explorer puts its views in `folder`, and its controls in the page."""
    first = f"__import__('teachkit.site.embed').site.embed.install({str(folder)!r})"
    kernels = min(MOST_KERNELS, psutil.cpu_count(logical=False) or 1)
    notebooks = thread_map(partial(run, first=first), paths, max_workers=kernels, unit="lesson", leave=False)
    return {path.name: notebook for path, notebook in zip(paths, notebooks, strict=True)}
