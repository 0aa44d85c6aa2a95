"""One file for each method. Defining a `Learner` with a `name` adds it to `METHODS`."""

from amphibian_lib.methods.amphibian import Amphibian
from amphibian_lib.methods.learner import METHODS, Learner
from amphibian_lib.methods.sgd import SGD

__all__ = ["METHODS", "SGD", "Amphibian", "Learner"]
