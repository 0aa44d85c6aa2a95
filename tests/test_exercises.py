"""The exercises' form, and that each check tells right from wrong. nbval runs the solutions."""

import ast
import re
from collections import namedtuple
from itertools import product
from pathlib import Path

import jupytext
import numpy as np
import pytest
import torch
from wrong_answers import WRONG

from amphibian_lib import InputError, exercises
from amphibian_lib.exercises import CHECKS, WrongAnswer

ROOT = Path(__file__).parents[1]
HEADER = re.compile(
    r"^```\{exercise\} .+\n:label: (\S+)\n:nonumber:\n\n"
    r"\*(Derivation|Code|Experiment), (\d+) min\.\*",
    re.M,
)
Exercise = namedtuple("Exercise", "kind minutes label cells")


def read_exercises(cells):
    """Each exercise, with the cells from its statement to the next one's."""
    starts = [i for i, cell in enumerate(cells) if "{exercise" in cell.source]
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        headers = HEADER.findall(cells[start].source)
        assert len(headers) == 1, f"See 'Editing a chapter' for the form of {cells[start].source}"
        [(label, kind, minutes)] = headers
        yield Exercise(kind.lower(), int(minutes), label, cells[start:end])


CHAPTERS = {path.stem: jupytext.read(path).cells for path in sorted(ROOT.glob("notebooks/*.py"))}
BY_CHAPTER = {name: [*read_exercises(cells)] for name, cells in CHAPTERS.items()}
ALL = {exercise.label: exercise for found in BY_CHAPTER.values() for exercise in found}


def code(cells):
    return [cell.source for cell in cells if cell.cell_type == "code"]


def run_checked_cell(label, which):
    """Run an exercise's stub (0) or its solution (1), apart from the chapter."""
    cells = [source for source in code(ALL[label].cells) if f'check("{label}"' in source]
    assert len(cells) == 2
    exec(cells[which], {"exercises": exercises, "np": np, "torch": torch, "product": product})


def test_there_are_enough_of_each_kind():
    assert len(ALL) == sum(map(len, BY_CHAPTER.values())) >= 28
    for kind in "derivation", "code", "experiment":
        assert sum(exercise.kind == kind for exercise in ALL.values()) >= 6


def test_every_chapter_that_promises_a_skill_has_two():
    teaching = [
        name
        for name, cells in CHAPTERS.items()
        if BY_CHAPTER[name] or re.search(r"By\s+the\s+end\s+you\s+can", cells[0].source)
    ]
    assert len(teaching) >= 12
    assert [name for name in teaching if len(BY_CHAPTER[name]) < 2] == []


@pytest.mark.parametrize("label", ALL)
def test_it_fits_a_sitting_and_has_a_folded_solution_that_asserts(label):
    _, minutes, _, cells = ALL[label]
    assert 5 <= minutes <= 60
    opening = f"```{{solution-start}} {label}\n:class: dropdown\n```"
    [start] = [i for i, cell in enumerate(cells) if cell.source.startswith(opening)]
    [end] = [i for i, cell in enumerate(cells) if cell.source.endswith("```{solution-end}\n```")]
    assert 0 < start < end == len(cells) - 1
    assert re.search(r"assert|exercises\.check", "\n".join(code(cells[start:])))


def test_every_code_exercise_has_a_check_and_a_wrong_answer():
    labels = {label for label, exercise in ALL.items() if exercise.kind == "code"}
    assert labels == set(CHECKS) == {label for label, _, _ in WRONG}


@pytest.mark.parametrize("label", CHECKS)
class TestEveryCheck:
    def test_the_stub_is_reported_and_does_not_stop_the_chapter(self, label, capsys):
        run_checked_cell(label, 0)
        assert capsys.readouterr().out == "Not attempted yet.\n"

    def test_the_solution_passes_and_leaves_torch_as_it_was(self, label, capsys):
        torch.manual_seed(1)
        state = torch.get_rng_state()
        run_checked_cell(label, 1)
        assert capsys.readouterr().out == "Correct.\n"
        assert torch.equal(torch.get_rng_state(), state)
        assert torch.get_default_dtype() == torch.float32

    @pytest.mark.parametrize(
        ("result", "hint"), [(None, "None"), ("1", "not a str"), (torch.ones(7, 7), "shape")]
    )
    def test_a_result_of_the_wrong_kind_is_explained(self, label, result, hint):
        with pytest.raises(WrongAnswer, match=hint):
            exercises.check(label, lambda *_: result)
        assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(("label", "hint", "answer"), WRONG, ids=[row[1] for row in WRONG])
def test_a_plausible_mistake_gets_its_hint(label, hint, answer):
    with pytest.raises(WrongAnswer, match=hint):
        exercises.check(label, answer)


def test_a_misspelt_label_is_refused():
    with pytest.raises(InputError, match="Did you mean 'sgd-limit'"):
        exercises.check("sgd_limit", print)


@pytest.mark.parametrize("label", CHECKS)
def test_the_stub_holds_nothing_of_the_answer(label):
    function, _ = ast.parse(code(ALL[label].cells)[0]).body
    assert [*map(ast.unparse, function.body)] == ["raise NotImplementedError"]


def test_the_teaching_plan_adds_up():
    page = (ROOT / "book" / "teaching.md").read_text("utf-8")
    lab = re.findall(r"^\| (\d+)–(\d+) \|(.*)", page, re.M)
    assert [int(start) for start, _, _ in lab] + [90] == [0] + [int(end) for _, end, _ in lab]
    weeks = re.findall(r"^\| \d \|(.*)\| (\d+) \|$", page, re.M)
    assert len(weeks) == 4

    def minutes(row):
        return sum(ALL[label].minutes for label in re.findall(r"\]\(#(\S+?)\)", row))

    assert all(minutes(row) <= int(end) - int(start) for start, end, row in lab)
    assert [minutes(row) for row, _ in weeks] == [int(total) for _, total in weeks]
