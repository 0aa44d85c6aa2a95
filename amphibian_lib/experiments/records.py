"""A record is the JSON file that a finished run leaves. The book's manual lists its fields."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from amphibian_lib.errors import RunError
from amphibian_lib.files import write_whole

FORMAT = 1

Record = dict[str, Any]

#: Runs that agree on these are the same run.
IDENTITY = ("method", "benchmark", "seed", "tasks", "settings", "data", "network", "fingerprint")
FINISHED, DIVERGED = ".json", ".diverged"
REQUIRED = {
    FINISHED: (*IDENTITY, "accuracy", "acc", "bwt", "notes", "probes", "provenance"),
    DIVERGED: (*IDENTITY, "accuracy", "stopped", "provenance"),
}


def run_name(record: Record) -> str:
    """A file name that differs whenever anything that decides the result does."""
    keys = [*IDENTITY, *{"own_network"} & record.keys()]
    identity = json.dumps([record[key] for key in keys], sort_keys=True)
    words = re.sub(r"[^\w-]", "_", "{benchmark:.32}-{method}-seed{seed}".format_map(record))
    return f"{words}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"


def write_record(path: Path, record: Record) -> None:
    text = json.dumps(record, indent=1, allow_nan=False)
    # One line for each innermost list keeps the accuracy matrix readable as a matrix.
    text = re.sub(r"\[\n[^][{}]*\n *\]", lambda found: re.sub(r"\n *", " ", found[0]), text)
    write_whole(path, f"{text}\n".encode())


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != FORMAT:
            raise RunError(f"{path} has format {record['format']}; this version reads {FORMAT}.")
        required = REQUIRED.get(path.suffix, REQUIRED[FINISHED])
        if missing := [key for key in required if key not in record]:
            raise KeyError(*missing)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RunError(
            f"{path} is not a readable record ({error!r}). It was left as it is; move it away."
        ) from error
    return record


def read_records(folder: Path, suffix: str = FINISHED) -> list[Record]:
    """The finished runs, or the `DIVERGED` ones, in and below `folder`, less hidden files."""
    return [
        read_record(path)
        for path in sorted(folder.rglob(f"*{suffix}"))
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]


def headline(record: Record) -> str:
    """The result in one line, with its scale."""
    scale = "{method} on {benchmark}, seed {seed}, {tasks} tasks, {settings[evaluate_on]} split"
    result = "ACC {acc:.2f}%" + ("" if record["bwt"] is None else ", BWT {bwt:+.2f}")
    return f"{scale}: {result}".format_map(record)
