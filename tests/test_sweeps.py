"""Sweeps and searches."""

import os
import shlex
import shutil

import pytest

from amphibian_lib import SGD, InputError, RunError, run, search, sweep
from amphibian_lib.cli import main
from amphibian_lib.experiments import runs
from amphibian_lib.report.export import report
from amphibian_lib.sweeps.jobs import jobs_of
from amphibian_lib.sweeps.presets import PRESETS


def quick_sweep(out, *arguments, **options):
    return sweep(*arguments, **{"tasks": 1, "out": out, "workers": 0} | options)


def test_each_combination_runs_once_and_is_then_reused(tmp_path, monkeypatch):
    arguments = ["sgd", "amphibian"], "digits", [0, 1], {"lr": [0.1, "0.10", 0.2], "glances": 1}
    first = quick_sweep(tmp_path, *arguments)
    found = [(r["seed"], r["settings"].get("lr")) for r in (outcome.record for outcome in first)]
    assert found == [(seed, lr) for seed in (0, 1) for lr in (0.1, 0.2, None)]
    monkeypatch.delattr(runs, "train")
    assert quick_sweep(tmp_path, *arguments) == first
    assert main(["run", *shlex.split(str(first[1].job)), "--out", str(tmp_path)]) == 0


def test_a_crash_or_an_error_stops_no_other_run(tmp_path, caplog):
    class Fragile(SGD):
        name = "fragile"

        def learn(self, weights, x, y):
            if self.settings.lr == 0.5 and x.shape[-1] == 14:
                os._exit(1)
            return super().learn(weights, x, y) * (1 / self.settings.lr)

    outcomes = quick_sweep(tmp_path, "fragile", "digits", 0, {"lr": [0.5, 0, 0.1]}, workers=2)
    assert "process died" in outcomes[0].error
    assert "ZeroDivisionError" in outcomes[1].error
    alone = run("sgd", "digits", tasks=1, settings={"lr": 0.1}, out=tmp_path)
    assert outcomes[2].record["accuracy"] == alone["accuracy"]
    assert caplog.text.count("Failed: fragile digits") == 2


def test_the_command_lists_failures_and_exits_with_an_error(tmp_path, capsys, caplog):
    words = "sweep --methods sgd --benchmarks digits --tasks 1 --workers 0 --set lr=1e30,0.1"
    assert main([*words.split(), "--out", str(tmp_path)]) == 1
    assert "1 of 2 runs are finished" in capsys.readouterr().out
    assert "--set lr=1e30\n  Stopped at task 1" in caplog.text


def test_a_dry_run_prices_only_what_is_left_and_writes_nothing(tmp_path):
    run("sgd", "digits", tasks=1, out=tmp_path)
    before = sorted(tmp_path.rglob("*"))
    done, left = quick_sweep(tmp_path, "sgd", "digits", [0, 1], dry_run=True)
    assert (done.minutes, left.record) == (None, None)
    assert left.minutes > 0
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"lrr": [1]}}, "Did you mean 'lr'"),
        ({"settings": {"lr": [0.1, -1]}}, "Invalid setting lr"),
        ({"settings": {"lr": []}}, "no empty list"),
        ({"methods": ["sgd", "amfibian"]}, "Did you mean 'amphibian'"),
        ({"preset": "table1"}, "Did you mean 'table-1'"),
        ({"workers": -1}, "workers"),
    ],
)
def test_a_mistake_anywhere_stops_the_sweep_before_it_starts(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        quick_sweep(tmp_path, **{"methods": "sgd", "benchmarks": "digits"} | arguments)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_valid(name):
    shared = dict.fromkeys(["tasks", "data", "network"]) | {"out": "runs", "device": "cpu"}
    jobs = jobs_of(PRESETS[name], [0], **shared, progress=False)
    assert len(jobs) == {"table-1": 13 * 3, "figure-5": 4}.get(name, max(1, len(jobs)))


def test_a_preset_can_be_tried_on_another_benchmark(tmp_path):
    outcomes = quick_sweep(tmp_path, preset="figure-5", benchmarks="digits", seeds=0)
    assert [o.record["settings"]["beta"] for o in outcomes] == [0, 0.001, 0.01, 0.1]
    assert all("transfer" in outcome.record["probes"] for outcome in outcomes)


def test_folders_from_two_machines_merge_by_copying(tmp_path):
    for folder, seeds in ("one", [0, 1]), ("two", [1, 2]):
        quick_sweep(tmp_path / folder, "sgd", "digits", seeds)
    shutil.copytree(tmp_path / "two", tmp_path / "one" / "two")
    assert "0, 1, 2" in report(tmp_path / "one")


def test_a_search_picks_by_validation_and_never_scores_the_test_split(tmp_path):
    options = {"tasks": 1, "out": tmp_path, "workers": 0}
    assert search("sgd", "digits", {"lr": [0, 1e30, "0.1"]}, **options) == {"lr": 0.1}
    assert search("sgd", "digits", **options)["lr"] in (0.06, 0.3, 1.5)
    assert [*search("sgd", "digits", {"glances": range(1, 3)}, **options)] == ["glances"]
    assert "test split" not in report(tmp_path)
    with pytest.raises(RunError, match="No run of the search finished"):
        search("sgd", "digits", {"lr": [1e30, 1e31]}, **options)
