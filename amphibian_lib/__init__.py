"""Rehearsal-free online continual learning: the library behind the Amphibian book."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from amphibian_lib.errors import InputError, RunError
    from amphibian_lib.experiments.runs import run
    from amphibian_lib.methods import SGD, Amphibian, Learner

__all__ = ["SGD", "Amphibian", "InputError", "Learner", "RunError", "run"]

# Imported on first use, so that `amphibian --help` does not wait for torch.
_HOMES = {
    "SGD": "methods",
    "Amphibian": "methods",
    "Learner": "methods",
    "InputError": "errors",
    "RunError": "errors",
    "run": "experiments.runs",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
