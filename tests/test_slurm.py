"""Waiting for Slurm, with a stand-in for its queue."""

import sys
from subprocess import CompletedProcess
from types import SimpleNamespace

import pytest

from amphibian_lib import InputError, RunError, sweep
from amphibian_lib.sweeps import slurm

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="submitit is POSIX-only")


class Cluster:
    """Runs each job at once, and loses the second. `polls` are squeue's answers; None fails."""

    def __init__(self, folder, polls):
        self.folder, self.polls = folder, iter(polls)

    def update_parameters(self, **parameters):
        self.parameters = parameters

    def submit_array(self, calls):
        return [Submitted(str(i), call, self.folder / str(i)) for i, call in enumerate(calls)]

    def run(self, command, **_):
        answer = next(self.polls, "")
        return CompletedProcess(command, int(answer is None), answer or "", "No controller.")


class Submitted:
    def __init__(self, job_id, call, path):
        self.job_id, self.paths = job_id, SimpleNamespace(result_pickle=path)
        self.result, self.exception = call.checkpoint().function, lambda: None
        if job_id != "1":
            path.touch()


@pytest.fixture
def submit(tmp_path, monkeypatch):
    def submit(polls, **options):
        cluster = Cluster(tmp_path, polls)
        monkeypatch.setattr("submitit.SlurmExecutor", lambda *_, **__: cluster)
        monkeypatch.setattr(slurm, "subprocess", cluster)
        monkeypatch.setattr(slurm, "POLL_SECONDS", 0)
        return cluster, sweep("sgd", "digits", [0, 1], tasks=1, out=tmp_path, slurm=options)

    return submit


def test_it_waits_through_an_outage_and_names_a_lost_job(submit):
    polls = ["0 1", *[None] * 50, "1", *[None] * 50, *["1"] * 20]
    cluster, (done, lost) = submit(polls, time="5", gpus_per_node=1)
    assert done.record["seed"] == 0
    assert "job 1 ended with no result" in lost.error
    assert not [*cluster.polls]
    assert cluster.parameters["time"] == 5
    assert cluster.parameters["additional_parameters"] == {"gpus-per-node": 1}


def test_it_gives_up_on_a_queue_that_never_answers(submit):
    with pytest.raises(RunError, match="No controller"):
        submit([None] * 100)


@pytest.mark.parametrize(("option", "value"), [("time", "1:00:00"), ("job_name", "mine")])
def test_an_option_that_would_break_the_sweep_is_refused(submit, option, value):
    with pytest.raises(InputError, match=option.replace("_", "-")):
        submit([], **{option: value})
