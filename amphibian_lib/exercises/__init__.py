"""Checks for the chapters' code exercises.

Each compares an answer with autograd, a slow method or a defining property, so that reading a
check does not give its solution away.
"""

import torch

from amphibian_lib.exercises import baselines, basics, meta_gradients
from amphibian_lib.exercises.marking import Answer, WrongAnswer
from amphibian_lib.seeding import seeded
from amphibian_lib.validation import require_known

__all__ = ["CHECKS", "WrongAnswer", "check"]

#: The check of each code exercise, by the exercise's label.
CHECKS = basics.CHECKS | meta_gradients.CHECKS | baselines.CHECKS


def check(label: str, answer: Answer) -> None:
    """Try `answer` in double precision, and raise `WrongAnswer`, with a hint, if it is wrong.

    A stub that raises `NotImplementedError` is only reported, so that the chapter runs on.
    """
    require_known("exercise", [label], list(CHECKS))
    dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float64)
        with seeded(0):
            CHECKS[label](answer)
    except NotImplementedError:
        print("Not attempted yet.")
    else:
        print("Correct.")
    finally:
        torch.set_default_dtype(dtype)
