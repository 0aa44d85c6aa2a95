"""Time and memory of a run on an image folder, and on one ten times its size.

    python benchmarks/streaming.py data/cifar100

The larger folder is made of links, beside the given one. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import save

#: A linear model, so that handling the images is most of the work. The peak is read before the
#: interpreter exits, since unloading torch touches more memory than the run does.
RUN = """
import re, sys, time
from pathlib import Path
from torch import nn
from amphibian_lib import run

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) // 1000

def network(outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, outputs))

start, idle = time.process_time(), peak()
run("sgd", "images", settings={"batch_size": 100}, out=sys.argv[1], network=network, progress=False)
print(round(time.process_time() - start, 1), peak() - idle)
"""


def linked(folder: Path, copies: int, target: Path) -> int:
    images = [*folder.rglob("*.png")]
    for image in images:
        (parent := target / image.parent.relative_to(folder)).mkdir(parents=True, exist_ok=True)
        for copy in range(copies):
            (parent / f"{copy}-{image.name}").hardlink_to(image)
    return copies * len(images)


def measure(work: Path, out: str) -> dict[str, float]:
    environment = os.environ | {"XDG_CACHE_HOME": str(work), "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", RUN, out], cwd=work, env=environment)
    names = "processor seconds", "peak MB above the imports"
    return dict(zip(names, map(float, printed.split()), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--save", type=Path)
    given, rows = parser.parse_args(), []
    for copies in 1, 10:
        with tempfile.TemporaryDirectory(dir=given.folder.absolute().parent) as work:
            count = linked(given.folder, copies, Path(work, "images"))
            for start in "first", "cached":
                rows.append({"images": count, "start": start} | measure(Path(work), start))
                print(rows[-1], flush=True)
    if given.save:
        save(given.save, {"runs": rows})


if __name__ == "__main__":
    main()
