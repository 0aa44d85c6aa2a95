"""The processor time of each chapter, run by papermill from a copy, solutions included.

    python benchmarks/chapters.py [CHAPTER ...] [--keep DIR]

With names, only those chapters are timed again. Processor time counts start-up and the kernel, and
changes little when the core is shared. It needs a POSIX system.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import save

from amphibian_lib.handout import copy_chapters

MEASURED = Path(__file__).parent / "measured" / "chapters.json"


def processor_seconds(notebook: Path) -> float:
    command = [sys.executable, "-m", "papermill", notebook.name, notebook.name]
    before = os.times()
    subprocess.run([*command, "--no-progress-bar"], cwd=notebook.parent, check=True)
    after = os.times()
    user = after.children_user - before.children_user
    return user + after.children_system - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chapters", nargs="*", help="default: all")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the executed copies here")
    arguments = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("set OMP_NUM_THREADS=1: idle threads would count as work")
    seconds = json.loads(MEASURED.read_text())["seconds"] if MEASURED.exists() else {}
    with tempfile.TemporaryDirectory() as temporary:
        copies = copy_chapters(arguments.keep or temporary)
        paths = {path.stem: path for path in copies.written}
        if missing := set(arguments.chapters) - set(paths):
            parser.error(f"unknown, or already in the folder: {', '.join(sorted(missing))}")
        for name in arguments.chapters or paths:
            seconds[name] = round(processor_seconds(paths[name]), 1)
            print(name, seconds[name], flush=True)
            save(MEASURED, {"seconds": seconds})


if __name__ == "__main__":
    main()
