"""Records as tables and figures."""

from amphibian_lib.bundled import RESULTS as RESULTS
from amphibian_lib.errors import InputError
from amphibian_lib.experiments.records import DIVERGED, Record, read_records


def stored(study: str, **wanted: object) -> list[Record]:
    """The book's records in `results/<study>` whose fields have the `wanted` values."""
    if not (records := stored_if_any(study, **wanted)):
        raise InputError(f"{RESULTS / study} holds no record with {wanted}.")
    return records


def diverged(study: str) -> list[Record]:
    """The book's runs in `results/<study>` that did not finish, because they diverged."""
    return read_records(RESULTS / study, DIVERGED)


def stored_if_any(study: str, **wanted: object) -> list[Record]:
    """As `stored`, for a study that may not have been run."""
    return [r for r in read_records(RESULTS / study) if all(r[k] == wanted[k] for k in wanted)]


def missing_runs(study: str, benchmark: str, methods: list[str]) -> str:
    """Which of `methods` have no record, and the command that makes them."""
    tried = {r["method"] for r in stored_if_any(study, benchmark=benchmark)}
    if not (missing := [method for method in methods if method not in tried]):
        return "Loaded from the book's records."
    return (
        f"Not run: {', '.join(missing)}. To run them:\n"
        f"amphibian sweep --benchmarks {benchmark} --out results/{study} \\\n"
        f"    --methods {' '.join(missing)}"
    )
