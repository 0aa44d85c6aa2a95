"""The two kinds of failure that users can act on. The command prints them without a traceback."""


class InputError(ValueError):
    """A name, setting, batch or data folder is wrong. Nothing has been trained or changed."""


class RunError(RuntimeError):
    """Training cannot go on: it diverged, or its files cannot be read or written."""


class Diverged(RunError):
    """The loss or the weights are no longer finite."""
