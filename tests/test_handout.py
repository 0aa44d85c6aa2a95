"""Copied chapters are whole, read well without the book, and never replace anyone's work."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from amphibian_lib import InputError
from amphibian_lib.cli import main
from amphibian_lib.handout import copy_chapters
from amphibian_lib.plain_markdown import Translator

ORIGINALS = Path(__file__).parents[1] / "notebooks"
NAMES = sorted(path.name for path in ORIGINALS.glob("*.ipynb"))


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    copy_chapters(folder / "full")
    copy_chapters(folder / "student", student=True)
    return folder


def cells(path, kind):
    return [c for c in nbformat.read(path, nbformat.NO_CONVERT).cells if c.cell_type == kind]


def prose(path):
    return "\n\n".join(cell.source for cell in cells(path, "markdown"))


@pytest.mark.parametrize("name", NAMES)
class TestEveryChapter:
    def test_the_full_copy_has_all_the_code_and_outputs(self, copies, name):
        original, copy = (
            [(c.source, c.outputs, c.metadata.get("tags")) for c in cells(folder / name, "code")]
            for folder in (ORIGINALS, copies / "full")
        )
        assert copy == original

    def test_the_student_copy_has_the_exercises_and_no_solution(self, copies, name):
        original, student = ORIGINALS / name, copies / "student" / name
        secret, inside = set(), False
        for cell in nbformat.read(original, 4).cells:
            inside = inside or "{solution-start}" in cell.source
            if inside:
                secret.add(cell.id)
            inside = inside and "{solution-end}" not in cell.source
        left = {cell.id for cell in nbformat.read(student, 4).cells if cell.source}
        assert not left & secret
        assert {cell.id for cell in cells(original, "code")} - secret <= left
        assert prose(student).count("### Exercise: ") == prose(original).count("{exercise}")
        assert "Correct." not in student.read_text("utf-8")

    @pytest.mark.parametrize("edition", ["full", "student"])
    def test_it_needs_nothing_of_the_book(self, copies, name, edition):
        path = copies / edition / name
        notebook, text = nbformat.read(path, nbformat.NO_CONVERT), prose(path)
        nbformat.validate(notebook)
        assert "jupytext" not in notebook.metadata
        assert re.findall(r"(?:```|:::)\{.*|\{[a-z:]+\}`.*|^\(\S+\)=$|^\$\$ \(.*", text, re.M) == []
        assert set(re.findall(r"\]\((?!https?:)([^)#]*)", text)) <= set(NAMES)
        assert not re.search(r"myst_nb|[\"']\.\./", "".join(c.source for c in cells(path, "code")))


def test_no_student_cell_uses_a_name_from_a_solution(copies):
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821"]
    lint = subprocess.run([*command, copies / "student"], capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout


def test_equations_are_numbered_and_links_keep_their_meaning():
    first = "# One\n\n(here)=\n$$\na\n$$ (p)\n\n$$\nb\n$$ (q)"
    translator = Translator({"one.ipynb": first, "two.ipynb": "# Two"})
    assert translator.plain(first, "one.ipynb").endswith("a\n\\tag{1}\n$$\n\n$$\nb\n\\tag{2}\n$$")
    assert translator.plain("{eq}`q`", "one.ipynb") == "(2)"
    assert translator.plain("{eq}`q`, [x](#here), [y\nz](../book/data.md#a)", "two.ipynb") == (
        "(2) of [One](one.ipynb), [x](one.ipynb), y\nz (see the book's *data* page)"
    )


def test_included_source_is_written_out(copies):
    assert "```python\ndef learn(" in prose(copies / "student" / "from_scratch.ipynb")


def test_a_second_copy_keeps_edits_and_restores_what_is_missing(tmp_path, capsys):
    folder = tmp_path / "my λ" / "lab"
    edited, deleted, *rest = copy_chapters(str(folder), student=True).written
    edited.write_text("my work")
    deleted.unlink()
    again = copy_chapters(folder, student=True)
    assert (again.kept, again.written, again.unchanged) == ([edited], [deleted], rest)
    assert main(["chapters", str(folder), "--student"]) == 0
    assert f"Kept {edited.name}" in capsys.readouterr().out
    assert edited.read_text() == "my work"


def test_a_student_copy_over_a_full_one_warns_of_solutions(copies, capsys):
    assert main(["chapters", str(copies / "full"), "--student"]) == 0
    assert "may hold solutions" in capsys.readouterr().out


def test_a_file_is_refused_as_the_folder(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="is a file"):
        copy_chapters(tmp_path / "notes")


@pytest.mark.parametrize("arguments", [["--help"], ["chapters", "lab", "--student"]])
def test_the_command_needs_neither_torch_nor_the_books_tools(tmp_path, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "amphibian_lib", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "amphibian_lib" in imported
    assert not imported & {"torch", "nbformat", "nbconvert", "jupytext", "sphinx"}
