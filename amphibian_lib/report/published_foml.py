"""Numbers printed in FOML's appendix, all for Online-CIFAR100. None of them was measured here."""

import pandas as pd

_TASKS = pd.Index([200, 400, 600, 800, 1000, 1200], name="tasks seen")


def _table(rows: dict[str, list[float]]) -> pd.DataFrame:
    return pd.DataFrame([*rows.values()], pd.Index(rows, name="published error (%)"), _TASKS)


TABLE_1 = _table(
    {
        "tfs": [47.3, 47.8, 47.4, 47.9, 47.5, 47.5],
        "toe": [38.3, 33.3, 28.1, 25.1, 22.2, 20.6],
        "ftl": [33.9, 27.9, 22.8, 20.5, 18.0, 16.2],
        "ftml": [30.4, 22.8, 18.2, 16.7, 15.4, 15.7],
        "lwf": [35.4, 28.6, 22.6, 18.4, 15.4, 14.6],
        "foml": [22.8, 16.5, 14.8, 15.5, 14.3, 14.5],
        "foml, last 50 tasks": [24.1, 18.2, 16.3, 16.5, 15.4, 15.4],
        "foml, 10% of the stream": [23.8, 17.1, 16.8, 16.1, 15.1, 15.3],
        "foml, 5 to 10 classes": [27.6, 19.9, 17.2, 16.1, 15.1, 14.5],
    }
)

#: Minutes on one NVIDIA 2080. A target that was not reached is missing.
TABLE_2 = pd.DataFrame(
    [
        [2.5, 1324.5, None, None],
        [3.3, 639.3, 1352.9, 3666.2],
        [3.3, 1109.3, None, None],
        [2.3, 330.4, 714.8, None],
        [2.3, 559.0, 887.3, 1970.1],
        [5.9, 157.2, 240.7, 566.0],
    ],
    pd.Index(["icarl", "lwf", "toe", "ftl", "ftml", "foml"], name="published minutes"),
    ["per task", "to 25%", "to 20%", "to 15%"],
    float,
)

TABLE_3 = _table(
    {
        "stream_noise=0.05": [25.5, 22.1, 19.9, 20.1, 19.2, 19.4],
        "stream_noise=0.1": [25.7, 21.4, 20.1, 20.6, 19.3, 19.4],
        "stream_noise=0.15": [25.7, 22.0, 19.8, 21.6, 20.8, 19.9],
        "buffer_noise=0.05": [25.2, 21.2, 19.9, 20.9, 19.4, 19.4],
        "buffer_noise=0.1": [26.1, 21.7, 20.3, 20.8, 19.2, 19.4],
        "buffer_noise=0.15": [25.0, 20.7, 19.9, 19.7, 18.9, 18.9],
    }
)

#: The appendix prints the third row twice. Its last row repeats its fourth, digit for digit.
TABLE_4 = _table(
    {
        "beta1=0.0002": [25.0, 21.6, 19.4, 20.2, 18.9, 19.0],
        "beta1=0.0005": [24.6, 20.9, 19.5, 19.9, 19.0, 18.7],
        "beta1=0.001": [24.8, 19.7, 18.0, 18.3, 17.5, 16.3],
        "beta1=0.002": [24.8, 21.1, 20.1, 21.6, 20.3, 18.8],
        "beta1=0.005": [26.7, 22.2, 20.3, 21.0, 19.3, 19.2],
        "beta1=0.001, beta2=0.002": [25.3, 21.5, 19.5, 20.0, 19.2, 18.4],
        "beta1=0.001, beta2=0.005": [24.8, 21.1, 20.1, 21.6, 20.3, 18.8],
    }
)
