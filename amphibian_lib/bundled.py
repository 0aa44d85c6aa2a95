"""Where the chapters and the stored results are: inside a wheel, or beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_IN_WHEEL = PACKAGE / "_book"  # filled by the wheel's `sources`, in pyproject.toml
_HOME = _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent

NOTEBOOKS, RESULTS = _HOME / "notebooks", _HOME / "results"
