"""Kills, full disks, damaged files and rival processes."""

import errno
import os
import random
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from amphibian_lib import Learner, RunError, run
from amphibian_lib.experiments import experiment, loop, runs
from amphibian_lib.experiments.benchmarks import BENCHMARKS
from amphibian_lib.networks import digits_network

QUICK = {"method": "sgd", "benchmark": "digits", "tasks": 2, "settings": {"batch_size": 100}}


@pytest.fixture(autouse=True)
def checkpoint_after_every_step(monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)


def as_bytes(state):
    if isinstance(state, dict):
        return {key: as_bytes(value) for key, value in state.items()}
    return torch.as_tensor(state).numpy().tobytes()


@pytest.fixture
def final_state(monkeypatch):
    """Run, and return the record without its provenance, and the learner's state at the end."""
    learners = []
    new_learner = experiment._new_learner
    monkeypatch.setattr(
        experiment,
        "_new_learner",
        lambda *given: learners.append(new_learner(*given)) or learners[-1],
    )

    def finish(**arguments):
        record = run(**arguments) | {"provenance": None}
        return record, as_bytes(learners[-1].state_dict())

    return finish


def interrupt(saves, **arguments):
    """Stop a run straight after its checkpoint number `saves`, and return that file."""
    save, countdown = runs.save_checkpoint, iter(range(saves - 1, -1, -1))

    def save_then_stop(*given):
        save(*given)
        if not next(countdown):
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runs, "save_checkpoint", save_then_stop)
        with pytest.raises(KeyboardInterrupt):
            run(**arguments)
    [checkpoint] = arguments["out"].rglob("*.pt")
    return checkpoint


@pytest.mark.parametrize(("method", "settings"), [("sgd", {}), ("amphibian", {"beta": 0.1})])
def test_stopping_after_every_step_changes_no_bit(
    tmp_path, monkeypatch, final_state, method, settings
):
    class Jitter(nn.Module):
        def forward(self, x):
            return x + self.training * (random.random() + np.random.normal()) / 10

    def with_dropout():
        return nn.Sequential(Jitter(), nn.Dropout(0.1), nn.BatchNorm2d(1), digits_network())

    monkeypatch.setitem(BENCHMARKS, "digits", replace(BENCHMARKS["digits"], network=with_dropout))
    arguments = QUICK | {"method": method, "settings": settings | {"batch_size": 200}}
    for _ in range(2 * (3 + 1)):  # two tasks, each of three batches and an evaluation
        interrupt(1, **arguments, out=tmp_path / "broken")
    resumed = final_state(**arguments, out=tmp_path / "broken")
    assert resumed == final_state(**arguments, out=tmp_path / "unbroken")


def test_a_live_run_is_locked_and_a_killed_one_resumes(tmp_path, final_state, monkeypatch, caplog):
    script = (
        "from amphibian_lib import run; from amphibian_lib.experiments import experiment, loop;"
        "loop.CHECKPOINT_SECONDS = 0; run('amphibian', 'digits', tasks=4, out='killed')"
    )
    arguments = {"method": "amphibian", "benchmark": "digits", "tasks": 4}
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 30)
    unbroken = final_state(**arguments, out=tmp_path / "unbroken")
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        try:
            while not list(tmp_path.glob("killed/checkpoints/*.pt")):
                assert process.poll() is None
                time.sleep(0.01)
            with pytest.raises(RunError, match="Another process"):
                run(**arguments, out=tmp_path / "killed")
        finally:
            process.kill()
    with caplog.at_level("INFO"):
        assert final_state(**arguments, out=tmp_path / "killed") == unbroken
    assert "Resuming" in caplog.text


@pytest.mark.parametrize("saves", [3, 12], ids=["at a checkpoint", "at the record"])
def test_a_full_disk_loses_nothing(tmp_path, final_state, monkeypatch, saves):
    out = tmp_path / "out"
    run(**QUICK, seed=1, out=out)
    interrupt(saves, **QUICK, out=out)

    def files():
        return {p: p.read_bytes() for p in out.rglob("*") if p.is_file() and p.suffix != ".lock"}

    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = files()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_space)
        with pytest.raises(RunError, match="Cannot write.*No space left"):
            run(**QUICK, out=out)
    assert files() == before
    assert final_state(**QUICK, out=out) == final_state(**QUICK, out=tmp_path / "unbroken")


def flip_a_weight_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda c: b"", lambda c: c[:-500], flip_a_weight_bit])
def test_a_damaged_checkpoint_is_named_and_never_used(tmp_path, damage):
    checkpoint = interrupt(3, **QUICK, out=tmp_path)
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with pytest.raises(RunError, match=f"{checkpoint.name} is damaged.*Delete it"):
        run(**QUICK, out=tmp_path)
    checkpoint.unlink()
    assert run(**QUICK, out=tmp_path)["tasks"] == 2


def test_a_checkpoint_is_never_unpickled_as_objects(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"learner": Trap()}, interrupt(1, **QUICK, out=tmp_path))
    with pytest.raises(RunError, match="damaged"):
        run(**QUICK, out=tmp_path)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("content", ["", "[]", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_record_is_named_and_kept(tmp_path, content):
    run(**QUICK, out=tmp_path)
    [path] = tmp_path.glob("*.json")
    path.write_text(content)
    with pytest.raises(RunError, match=path.name):
        run(**QUICK, out=tmp_path)
    assert path.read_text() == content


def test_an_unusable_folder_fails_before_training(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delattr(runs, "train")
    with pytest.raises(RunError, match="Cannot write to"):
        run(**QUICK, out=tmp_path / "file")


def test_resuming_on_other_hardware_is_noted(tmp_path, monkeypatch):
    interrupt(3, **QUICK, out=tmp_path)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "another"})
    assert "resumed with other" in run(**QUICK, out=tmp_path)["notes"][-1]


def test_resuming_repeats_no_batch(tmp_path, monkeypatch):
    interrupt(8, **QUICK, out=tmp_path)  # five batches, an evaluation, two more batches
    observe, tasks = Learner.observe, []

    def counted(self, x, y, task, *original):
        tasks.extend([task] * (len(y) == 100))
        return observe(self, x, y, task, *original)

    monkeypatch.setattr(Learner, "observe", counted)
    run(**QUICK, out=tmp_path)
    assert tasks == [1, 1, 1]
