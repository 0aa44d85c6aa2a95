import pytest

from amphibian_lib.metrics import average_accuracy, backward_transfer


def test_an_asymmetric_case_worked_on_paper():
    accuracy = [[90, 11, 12], [70, 80, 13], [50, 75, 61]]
    assert average_accuracy(accuracy) == pytest.approx(62)  # (50 + 75 + 61) / 3
    assert backward_transfer(accuracy) == pytest.approx(-22.5)  # (−40 − 5) / (3 − 1)


def test_unmeasured_entries_are_not_used():
    assert backward_transfer([[90, None], [70, 80]]) == -20


def test_one_task_has_no_backward_transfer():
    assert (average_accuracy([[40]]), backward_transfer([[40]])) == (40, 0)
