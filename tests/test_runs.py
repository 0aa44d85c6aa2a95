"""What a run records, and how it checks its arguments."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from amphibian_lib import SGD, InputError, Learner, RunError, run
from amphibian_lib.cli import main
from amphibian_lib.experiments import experiment, runs
from amphibian_lib.experiments.records import read_records
from amphibian_lib.experiments.request import resolve_settings
from amphibian_lib.report.export import report


def test_sgd_forgets_digits_and_amphibian_does_not_with_no_network(tmp_path, monkeypatch):
    monkeypatch.delattr(socket, "socket")
    sgd, amphibian = (run(method, "digits", out=tmp_path) for method in ("sgd", "amphibian"))
    assert sgd["bwt"] < -12
    assert amphibian["bwt"] > -8
    assert amphibian["acc"] > sgd["acc"] + 5


def test_the_record_is_complete_and_holds_no_path(tmp_path):
    state = torch.get_rng_state()
    record = run("amphibian", "digits", 3, 2, {"beta": "1e-2", "shuffle": "false"}, out=tmp_path)
    assert torch.equal(torch.get_rng_state(), state)
    [text] = [path.read_text() for path in tmp_path.glob("*.json")]
    assert json.loads(text) == record
    assert [record[key] for key in ("format", "method", "seed", "tasks")] == [1, "amphibian", 3, 2]
    expected = {"beta": 0.01, "shuffle": False, "glances": 1, "scale_lr": 1.0, "batch_size": 10}
    assert expected.items() <= record["settings"].items()
    (first, unseen), (first_again, second) = record["accuracy"]
    assert unseen is None
    assert record["acc"] == pytest.approx((first_again + second) / 2)
    assert record["bwt"] == pytest.approx(first_again - first)
    assert record["provenance"].keys() == {"commit", "versions", "hardware", "time"}
    assert "/" not in text
    assert not list(tmp_path.rglob("*.pt"))


def test_method_and_benchmark_select_the_published_settings():
    method, stream = resolve_settings("amphibian", "split-cifar100", {})
    assert (method.scale_init, method.scale_lr, method.glances, method.beta) == (0.5, 1, 5, 0)
    assert (method.inner_steps, stream.batch_size, stream.evaluate_on) == (5, 10, "test")


def test_digits_takes_one_thread_and_gives_the_others_back(tmp_path, request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    torch.set_num_threads(2)
    assert run("sgd", "digits", tasks=1, out=tmp_path)["provenance"]["hardware"]["threads"] == 1
    assert torch.get_num_threads() == 2


def test_fewer_tasks_give_the_start_of_the_longer_run(tmp_path):
    short, long = (run("sgd", "digits", tasks=count, out=tmp_path) for count in (1, 2))
    assert short["accuracy"][0][0] == long["accuracy"][0][0]


def test_methods_start_from_the_same_weights(tmp_path):
    sgd = run("sgd", "digits", tasks=1, settings={"lr": 0}, out=tmp_path)
    frozen = run("amphibian", "digits", 0, 1, {"scale_init": 0, "scale_lr": 0}, out=tmp_path)
    assert sgd["accuracy"] == frozen["accuracy"]


def test_a_finished_run_is_reused_however_its_settings_are_spelt(tmp_path, monkeypatch):
    first = run("sgd", "digits", tasks=1, settings={"clip": 1}, out=tmp_path)
    monkeypatch.delattr(runs, "train")
    same = {"glances": "1", "clip": "1.0"}
    assert run("sgd", "digits", np.int64(0), 1, same, out=str(tmp_path)) == first


def test_other_settings_data_or_code_get_their_own_record(tmp_path, data, monkeypatch, caplog):
    def count_after(**changes):
        run("sgd", "split-cifar100", **{"tasks": 1, "data": data, "out": tmp_path} | changes)
        return len(list(tmp_path.glob("*.json")))

    assert [count_after(), count_after()] == [1, 1]
    assert "differ from the published data" in caplog.text
    assert count_after(settings={"lr": 0.0300001}) == 2
    assert count_after(settings={"augment": False}) == 3
    assert count_after(seed=1) == 4
    Image.new("RGB", (32, 32)).save(data / "cifar100/test/class07/7.png")
    assert count_after() == 5
    learn = SGD.learn
    monkeypatch.setattr(SGD, "learn", lambda self, weights, x, y: learn(self, weights, 2 * x, y))
    assert count_after() == 6


def test_a_method_of_ones_own_runs(tmp_path):
    class Sign(Learner):
        name = "../sign"

        class Settings(Learner.Settings):
            lr: float = 0.005

        def learn(self, weights, x, y):
            loss, gradient = self.gradients.on(x, y).gradient(weights)
            weights -= self.settings.lr * gradient.sign()
            return loss

    assert run("../sign", "digits", tasks=1, out=tmp_path / "out")["acc"] > 40
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_divergence_stops_the_run_with_its_cause(tmp_path):
    with pytest.raises(RunError, match=r"task 1, batch \d+\. Training diverged.*lr=1e\+20"):
        run("sgd", "digits", settings={"lr": 1e20}, out=tmp_path)
    assert not list(tmp_path.glob("*.json"))
    [stopped] = read_records(tmp_path, ".diverged")
    assert (stopped["settings"]["lr"], stopped["stopped"]["task"]) == (1e20, 1)


def test_a_report_names_the_runs_that_diverged(tmp_path, caplog):
    run("sgd", "digits", tasks=1, out=tmp_path)
    with pytest.raises(RunError):
        run("sgd", "digits", 3, 1, {"lr": 1e20}, out=tmp_path)
    assert "3 diverged" in report(tmp_path)
    assert "sgd (lr=1e+20) on digits, seed 3, diverged in task 1" in caplog.text


def test_a_run_at_chance_says_so_even_when_reused(tmp_path, caplog):
    for _ in range(2):
        caplog.clear()
        run("amphibian", "digits", 0, 1, {"scale_init": 0, "scale_lr": 0}, out=tmp_path)
        assert "near chance" in caplog.text
        assert "conv1 0%, conv2 0%, fc1 0%, head 0%" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "amphibain"}, "Did you mean 'amphibian'"),
        ({"method": "SGD"}, "Did you mean 'sgd'"),
        ({"benchmark": "cifar100"}, "Did you mean 'split-cifar100'"),
        ({"settings": {"glance": 1}}, "Did you mean 'glances'"),
        ({"settings": {"augmentation": False}}, "Did you mean 'augment'"),
        ({"settings": {"glances": 1.5}}, "glances=1.5"),
        ({"settings": {"glances": True}}, "glances=True"),
        ({"settings": {"glances": 0}}, "glances=0"),
        ({"settings": {"scale_lr": "nan"}}, "scale_lr='nan'"),
        ({"settings": {"shuffle": "maybe"}}, "shuffle='maybe'"),
        ({"settings": {"meta_loss": "final"}}, "'mean' or 'last'"),
        ({"settings": "glances=1"}, "settings='glances=1'"),
        ({"seed": -1}, "seed=-1"),
        ({"tasks": 0}, "tasks=0"),
        ({"tasks": 21}, "has 20 tasks"),
        ({"device": "cuda:99"}, "device 'cuda:99'"),
    ],
)
def test_wrong_arguments_fail_before_any_data_is_read(tmp_path, monkeypatch, arguments, message):
    monkeypatch.delattr(experiment, "data_folder")
    with pytest.raises(InputError, match=message):
        run(**{"method": "amphibian", "benchmark": "split-cifar100", "out": tmp_path} | arguments)
    assert not list(tmp_path.iterdir())


def test_the_command_is_the_same_run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "run amphibian digits --seed 2 --tasks 1 --set inner_steps=none --set shuffle=false"
    assert main(words.split()) == 0
    printed = capsys.readouterr()
    record = run("amphibian", "digits", 2, 1, {"inner_steps": None, "shuffle": False})
    assert len(list(Path("runs").glob("*.json"))) == 1
    assert f"ACC {record['acc']:.2f}%" in printed.out
    assert "50/50 [" in printed.err


def test_the_command_reports_errors_plainly(capsys):
    assert main(["run", "sdg", "digits"]) == 2
    assert capsys.readouterr().err.startswith("amphibian: Unknown method 'sdg'. Did you mean 'sgd'")


def test_list_shows_methods_settings_and_benchmarks(capsys):
    assert main(["list"]) == 0
    printed = capsys.readouterr().out
    assert all(word in printed for word in ("Method sgd", "scale_init=0.5", "split-cifar100"))
