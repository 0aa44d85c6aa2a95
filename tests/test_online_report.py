"""Tables of online error, against sums worked by hand."""

import pytest
from made_up import made_up

from amphibian_lib.report import online


def falling(method, first_error, seed=0, tasks=20):
    """The error drops by a point with each task, which takes two seconds."""
    record = made_up(method, 109.5 - first_error, seed, tasks)
    seconds = [2 * task for task in range(1, tasks + 1)]
    record["provenance"]["time"]["training_after_each_task"] = {"cpu_seconds": seconds}
    return record


@pytest.mark.parametrize(("tasks", "expected"), [(20, [36.5, 26.5]), (5, [40.5, 37.5])])
def test_the_halves_are_means_over_tasks_and_seeds(tasks, expected):
    records = [falling("sgd", 40, 0, tasks), falling("sgd", 42, 1, tasks)]
    assert online.by_halves(records).loc["sgd"].tolist() == pytest.approx(expected)


def test_a_target_is_met_when_the_windows_mean_reaches_it():
    records = [falling("sgd", 40), falling("er", 60)]
    assert online.first_reaching(records, 30.5, window=3)["tasks seen"].to_dict() == {"sgd": 12}
    table = online.time_table(records, [30.5], window=3)
    assert table.loc["sgd"].tolist() == pytest.approx([2, 24])  # tasks 10 to 12: 31, 30, 29
    assert table.loc["er"].isna().tolist() == [False, True]
