"""The wheel works away from the checkout. It is built and installed with no network."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from amphibian_lib.bundled import NOTEBOOKS
from amphibian_lib.report import RESULTS, stored

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", folder, ROOT]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture
def outside(site, tmp_path):
    """Runs a command in an empty folder, with the wheel's library ahead of the checkout's."""

    def run(*command):
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    return run


@pytest.fixture
def amphibian(site):
    return shutil.which("amphibian", path=site / "bin")


def test_it_holds_the_chapters_and_the_results(site):
    def files(folder, pattern):
        return {path.relative_to(folder) for path in folder.glob(pattern) if path.is_file()}

    book = site / "amphibian_lib" / "_book"
    assert files(book / "notebooks", "**/*") == files(ROOT / "notebooks", "*.ipynb")
    assert files(book / "results", "**/*.json") == files(ROOT / "results", "**/*.json")


def test_it_reads_its_own_results(site, outside):
    script = "from amphibian_lib.report import *; print(RESULTS, len(stored('paper')), sep='\\n')"
    folder, count = outside(sys.executable, "-c", script).splitlines()
    assert Path(folder).is_relative_to(site)
    assert int(count) == len(stored("paper"))


def test_it_trains(outside, amphibian):
    assert "ACC" in outside(amphibian, "run", "amphibian", "digits", "--tasks", "2")


def test_a_student_copy_runs_from_top_to_bottom(outside, amphibian, tmp_path):
    outside(amphibian, "chapters", "lab", "--student")
    outside(sys.executable, "-m", "papermill", "lab/online_problem.ipynb", "out.ipynb")
    assert "Not attempted yet." in (tmp_path / "out.ipynb").read_text("utf-8")


def test_an_editable_install_reads_the_checkout():
    assert (ROOT / "notebooks", ROOT / "results") == (NOTEBOOKS, RESULTS)
