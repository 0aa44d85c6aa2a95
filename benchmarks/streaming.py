"""Time and memory of a run on an image folder, and on one ten times its size.

    python benchmarks/streaming.py data/cifar100

The larger folder is made of links, beside the given one. Needs a POSIX system.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import save

RUN = "sgd", "--set", "batch_size=100", "--set", "lr=0.01"


def linked(folder: Path, copies: int, target: Path) -> int:
    images = [*folder.rglob("*.png")]
    for image in images:
        (parent := target / image.parent.relative_to(folder)).mkdir(parents=True, exist_ok=True)
        for copy in range(copies):
            (parent / f"{copy}-{image.name}").hardlink_to(image)
    return copies * len(images)


def measure(work: Path, out: str) -> dict[str, float]:
    method, *options = RUN
    command = [sys.executable, "-m", "amphibian_lib", "run", method, "images", *options]
    environment = os.environ | {"XDG_CACHE_HOME": str(work), "OMP_NUM_THREADS": "1"}
    process = subprocess.Popen(
        [*command, "--out", out], cwd=work, env=environment, stderr=subprocess.DEVNULL
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    seconds = usage.ru_utime + usage.ru_stime
    return {"processor seconds": round(seconds, 1), "peak MB": round(usage.ru_maxrss / 1000)}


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
