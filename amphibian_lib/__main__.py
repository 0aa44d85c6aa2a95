"""`python -m amphibian_lib` is the `amphibian` command."""

import sys

from amphibian_lib.cli import main

sys.exit(main())
