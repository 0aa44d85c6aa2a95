"""The two kinds of failure that users can act on. The command prints them without a traceback."""

from collections.abc import Iterable


class InputError(ValueError):
    """A name, setting, batch or data folder is wrong. Nothing has been trained or changed."""


class RunError(RuntimeError):
    """Training cannot go on: it diverged, or its files cannot be read or written."""


class Diverged(RunError):
    """The loss or the weights are no longer finite."""


def some(names: Iterable[str], most: int = 10) -> str:
    """The first few `names`, quoted, for a message."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


def printable(text: str) -> str:
    """`text` with no line break, and nothing that a terminal would act on."""
    return "".join(sign if sign.isprintable() else " " for sign in text)
