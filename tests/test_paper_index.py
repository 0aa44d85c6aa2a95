"""The index to the paper is complete, and its links and library names lead somewhere."""

import re
from functools import reduce
from importlib import import_module
from pathlib import Path

import jupytext
import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "book" / "paper-index.md").read_text("utf-8")
REQUIRED = [
    *(f"Eq. {number}" for number in range(1, 12)),
    *(f"Eq. A.{number}" for number in range(1, 21)),
    "Algorithm 1",
    *(f"Figure {number}" for number in [*"12356", "4a", "4b", "4c", "A.1", "A.2", "A.3"]),
    *(f"Table {number}" for number in ("1", "2", "3", "A.1", "A.2", "A.3", "A.4")),
]


def rows(first_heading):
    """The rows of every table on the page whose first column has this heading."""
    tables = re.findall(rf"^\| {first_heading} .*\n.*\n((?:\|.*\n)+)", PAGE, re.M)
    lines = "".join(tables).splitlines()
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def names(text):
    return re.findall(r"`(.+?)`", text)


def links(text):
    return re.findall(r"\]\(#(.+?)\)", text)


#: The item, its label and its library names, from each row "| [item](#label): words | names |".
ENTRIES = [
    (*re.match(r"\[(.+?)\]\(#(.+?)\)", paper).groups(), code) for paper, code in rows("Paper")
]


@pytest.fixture(scope="module")
def targets():
    """Each label in the chapters, with the source of the first code cell after it."""
    found = {}
    for path in ROOT.glob("notebooks/*.ipynb"):
        cells = jupytext.read(path).cells
        for index, cell in enumerate(cells):
            for label in re.findall(r"^\((\S+)\)=$", cell.source, re.M):
                assert label not in found
                found[label] = next((c.source for c in cells[index:] if c.cell_type == "code"), "")
    return found


def test_every_item_has_one_row():
    items = [item for item, _, _ in ENTRIES]
    assert set(REQUIRED) <= set(items)
    assert len(items) == len(set(items))


def test_every_row_links_to_its_own_label():
    for item, label, _ in ENTRIES:
        assert label == "paper-" + item.lower().replace(".", "").replace(" ", "-")


def test_every_link_leads_to_a_cell(targets):
    assert [label for label in links(PAGE) if not targets.get(label)] == []


def test_every_equation_is_followed_by_a_check(targets):
    equations = [label for label in links(PAGE) if label.startswith("paper-eq-")]
    assert [label for label in equations if "assert" not in targets[label]] == []


def test_every_labelled_place_is_listed(targets):
    assert {label for label in targets if label.startswith(("paper-", "care-"))} <= {*links(PAGE)}


def test_every_library_name_imports():
    homes = {name: names(module)[0] for module, held in rows("Module") for name in names(held)}
    for item, _, library in ENTRIES:
        assert names(library), item
        for name in names(library):
            path = name.split(".")
            assert callable(reduce(getattr, path, import_module(f"amphibian_lib.{homes[path[0]]}")))
