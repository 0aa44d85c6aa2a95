"""Records as tables and figures."""

from amphibian_lib.bundled import RESULTS as RESULTS
from amphibian_lib.errors import InputError
from amphibian_lib.experiments.records import DIVERGED, Record, read_records


def stored(study: str, **wanted: object) -> list[Record]:
    """The book's records in `results/<study>` whose fields have the `wanted` values."""
    records = [r for r in read_records(RESULTS / study) if all(r[k] == wanted[k] for k in wanted)]
    if not records:
        raise InputError(f"{RESULTS / study} holds no record with {wanted}.")
    return records


def diverged(study: str) -> list[Record]:
    """The book's runs in `results/<study>` that did not finish, because they diverged."""
    return read_records(RESULTS / study, DIVERGED)
