"""The chapters' files and parameters, and that the checks on them can fail."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
import nbformat
import papermill
import pytest

from amphibian_lib import InputError
from amphibian_lib.chapters import read_parameters
from amphibian_lib.experiments.records import read_records

ROOT = Path(__file__).parents[1]
CHAPTERS = sorted({path.with_suffix(".ipynb") for path in ROOT.glob("notebooks/*.*py*")})
EXPERIMENT = ROOT / "notebooks" / "experiment.ipynb"


def code_cells(path):
    return [cell for cell in jupytext.read(path).cells if cell.cell_type == "code"]


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
class TestEveryChapter:
    def test_its_two_files_agree(self, path):
        notebook, script = (
            [
                (c.cell_type, c.source, c.metadata.get("tags"), c.metadata.get("mystnb"))
                for c in cells
            ]
            for cells in (jupytext.read(path).cells, jupytext.read(path.with_suffix(".py")).cells)
        )
        assert notebook == script

    def test_it_was_run_so_that_nbval_has_something_to_compare(self, path):
        counts = [cell.execution_count for cell in code_cells(path)]
        assert counts == list(range(1, len(counts) + 1))

    def test_its_parameters_are_checked_straight_away(self, path):
        cells = code_cells(path)
        [index] = [i for i, c in enumerate(cells) if "parameters" in c.metadata.get("tags", [])]
        assert {"profile", "seed"} <= papermill.inspect_notebook(path).keys()
        assert cells[index].source.endswith("_declared = dict(globals())")
        assert cells[index + 1].source == "parameters = read_parameters(globals())"


def after_injecting(**injected):
    namespace = {"plt": object(), "profile": "reduced", "seed": 0, "settings": {}, "out": None}
    return read_parameters(namespace | {"_declared": namespace} | injected)


@pytest.mark.parametrize(
    ("injected", "message"),
    [
        ({"sede": 1}, "Did you mean 'seed'"),
        ({"plt": 1}, "Unknown parameter 'plt'"),
        ({"tasks": 1}, "Unknown parameter 'tasks'"),
        ({"profile": "ful"}, "'reduced' or 'full'"),
        ({"seed": "[1,2]"}, "Invalid parameter seed"),
        ({"seed": True}, "Invalid parameter seed"),
    ],
)
def test_wrong_parameters_are_refused(injected, message):
    with pytest.raises(InputError, match=message):
        after_injecting(**injected)


def test_parameters_are_read_as_meant():
    parameters = after_injecting(profile="full", seed="3", settings='{"glances": 1}', out=2027)
    assert parameters.chosen_benchmark == "split-cifar100"
    assert (parameters.seed, parameters.settings, parameters.out) == (
        3,
        {"glances": 1},
        Path("2027"),
    )


def test_papermill_stops_on_a_misspelt_parameter(tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'method'"):
        papermill.execute_notebook(EXPERIMENT, None, {"metod": "sgd"}, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_papermill_runs_what_it_is_given(tmp_path, data):
    settings = {"augment": "false", "lr": "1e-3"}
    given = {
        "profile": "full",
        "method": "sgd",
        "tasks": 2,
        "settings": settings,
        "data": str(data),
    }
    papermill.execute_notebook(EXPERIMENT, None, given, cwd=tmp_path)
    [record] = read_records(tmp_path / "runs")
    assert (record["method"], record["benchmark"], record["tasks"]) == ("sgd", "split-cifar100", 2)
    assert (record["settings"]["augment"], record["settings"]["lr"]) == (False, 0.001)


def write_notebook(path, source, printed=""):
    output = nbformat.v4.new_output("stream", text=printed)
    cell = nbformat.v4.new_code_cell(source, execution_count=1, outputs=[output])
    cells = [nbformat.v4.new_markdown_cell("# Planted"), cell]
    metadata = jupytext.read(EXPERIMENT).metadata
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=metadata), path)


@pytest.mark.parametrize("source", ["1 / 1", "1 / 0"])
def test_a_planted_exception_fails_the_book_build(tmp_path, source):
    shutil.copy(ROOT / "_config.yml", tmp_path)
    shutil.copytree(ROOT / "book" / "static", tmp_path / "book" / "static")
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: page")
    write_notebook(tmp_path / "page.ipynb", source)
    arguments = re.search(r"jupyter-book (build .*)", (ROOT / "Makefile").read_text())[1].split()
    command = shutil.which("jupyter-book", path=Path(sys.executable).parent)
    build = subprocess.run([command, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert bool(build.returncode) == (source == "1 / 0"), build.stderr


def test_a_planted_wrong_number_fails_nbval(tmp_path):
    write_notebook(tmp_path / "right.ipynb", "print(6 * 7)", "42\n")
    write_notebook(tmp_path / "wrong.ipynb", "print(6 * 7)", "43\n")
    command = [sys.executable, "-m", "pytest", "--nbval"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in printed


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(
        r"```python\n(.*?)```", (ROOT / "book" / "library.md").read_text("utf-8"), re.S
    ):
        exec(example, names)
    assert (names["labels"] == names["y"]).float().mean() > 0.5
    assert names["scales"].shape == (20,)
    assert names["record"]["acc"] > 2 * names["record"]["chance"]
