"""Everything that a run needs to go on as if it had never stopped."""

import io
import zipfile
from pathlib import Path

import torch

from amphibian_lib.errors import RunError
from amphibian_lib.experiments.progress import Progress
from amphibian_lib.files import write_whole
from amphibian_lib.methods import Learner
from amphibian_lib.seeding import random_state, set_random_state

FORMAT = 1


def save_checkpoint(path: Path, learner: Learner, progress: Progress, device: torch.device) -> None:
    state = {
        "format": FORMAT,
        "run": path.stem,
        "learner": learner.state_dict(),
        "progress": vars(progress),
        # Dropout draws from the global generators.
        "cpu_random": random_state(),
        "cuda_random": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
    }
    content = io.BytesIO()
    torch.save(state, content)
    write_whole(path, content.getbuffer())


def load_checkpoint(path: Path, learner: Learner, device: torch.device) -> Progress:
    """Restore the learner and the random state, and return how far the run had come."""
    content = io.BytesIO(path.read_bytes())  # a failure to read is no sign of damage
    try:
        # torch.load skips the archive's checksums, and would accept flipped bits.
        with zipfile.ZipFile(content) as archive:
            if archive.testzip():
                raise ValueError("a checksum does not match")
        content.seek(0)
        state = torch.load(content, map_location="cpu", weights_only=True)
        if (state["format"], state["run"]) != (FORMAT, path.stem):
            raise ValueError("it is from another run or a newer version")
        learner.load_state_dict(state["learner"])
        set_random_state(state["cpu_random"])
        if device.type == "cuda" and state["cuda_random"] is not None:
            torch.cuda.set_rng_state(state["cuda_random"], device)
        return Progress(**state["progress"])
    except Exception as error:  # damage can surface as any error of zipfile, pickle or torch
        raise RunError(
            f"The checkpoint {path} is damaged ({str(error).partition(chr(10))[0]}). "
            "Delete it to start this run afresh. No record is affected."
        ) from error
