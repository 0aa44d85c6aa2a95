"""Copies of the chapters that run anywhere, with or without their solutions."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from amphibian_lib.bundled import NOTEBOOKS
from amphibian_lib.errors import InputError
from amphibian_lib.plain_markdown import Translator

Cell = dict[str, Any]
SOLUTION_START, SOLUTION_END = "```{solution-start}", "```{solution-end}"


@dataclass
class Copies:
    """What became of each chapter's file."""

    written: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)  #: already there, and the same
    kept: list[Path] = field(default_factory=list)  #: already there and different, so left alone


def copy_chapters(folder: str | os.PathLike[str], student: bool = False) -> Copies:
    """Write every chapter into `folder`, as a notebook that needs only the library and Jupyter.

    With `student`, the solutions and their outputs are left out. No file is ever overwritten.
    """
    folder, copies = Path(folder).expanduser(), Copies()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the chapters.")
    contents = _handouts(student)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        path = folder / name
        if _create(path, content):
            copies.written.append(path)
        elif path.is_file() and path.read_bytes() == content:
            copies.unchanged.append(path)
        else:
            copies.kept.append(path)
    return copies


def _handouts(student: bool) -> dict[str, bytes]:
    notebooks = {p.name: json.loads(p.read_bytes()) for p in sorted(NOTEBOOKS.glob("*.ipynb"))}
    if not notebooks:
        raise InputError(f"{NOTEBOOKS} holds no chapters. Install the library again.")
    translator = Translator({name: _prose(nb["cells"]) for name, nb in notebooks.items()})
    contents = {}
    for name, notebook in notebooks.items():
        cells = _without_solutions(notebook["cells"]) if student else notebook["cells"]
        for cell in cells:
            cell["metadata"].pop("mystnb", None)
            if cell["cell_type"] == "markdown":
                cell["source"] = translator.plain(_text(cell), name).splitlines(keepends=True)
        notebook["cells"] = [c for c in cells if c["source"] or c["cell_type"] == "code"]
        notebook["metadata"].pop("jupytext", None)  # or Jupyter looks for the paired script
        contents[name] = (json.dumps(notebook, indent=1, ensure_ascii=False) + "\n").encode()
    return contents


def _text(cell: Cell) -> str:
    return "".join(cell["source"])


def _prose(cells: list[Cell]) -> str:
    return "\n\n".join(_text(cell) for cell in cells if cell["cell_type"] == "markdown")


def _without_solutions(cells: list[Cell]) -> list[Cell]:
    """Drop each solution. An exercise with no stub gets an empty cell to work in."""
    kept: list[Cell] = []
    inside = False
    for cell in cells:
        if SOLUTION_START in _text(cell):
            inside = True
            if kept[-1]["cell_type"] != "code":
                empty: Cell = {"source": [], "metadata": {}, "outputs": [], "execution_count": None}
                kept.append({"cell_type": "code", "id": cell["id"], **empty})
        if not inside:
            kept.append(cell)
        if SOLUTION_END in _text(cell):
            inside = False
    return kept


def _create(path: Path, content: bytes) -> bool:
    """Write a new file, and return False if the name is taken."""
    try:
        file = path.open("xb")
    except OSError:
        if os.path.lexists(path):
            return False
        raise
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # or the next copy would keep half a file as edited work
        raise
    return True
