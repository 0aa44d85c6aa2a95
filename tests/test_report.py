"""The comparison of methods, and `amphibian report`."""

import csv
import io

import pytest
from made_up import made_up
from markdown_it import MarkdownIt

from amphibian_lib import InputError, Learner, check_method, run
from amphibian_lib.cli import main
from amphibian_lib.experiments.outcome import where_it_stopped
from amphibian_lib.experiments.progress import Progress
from amphibian_lib.experiments.records import write_record
from amphibian_lib.report import ablations
from amphibian_lib.report.comparison import comparison, summary
from amphibian_lib.report.export import report


def saved(folder, *records):
    folder.mkdir(exist_ok=True)
    for index, record in enumerate(records):
        write_record(folder / f"{index}.json", record)
    return folder


def test_each_row_gets_its_verdict_and_its_differences_by_seed():
    amphibian = [made_up("amphibian", 64), made_up("amphibian", 60, seed=1)]
    ewc = [made_up("ewc", 50, seed=2), made_up("ewc", 58, seed=1)]
    table = comparison([*amphibian, *ewc, made_up("si", 53.2), made_up("gpm", 59, lr=1)])
    assert table.loc["ewc"].tolist()[:3] == ["54.0 ± 5.66", "50.4 ± 1.88", "reproduced"]
    assert table.loc["ewc", ["seeds", "ACC minus Amphibian's"]].tolist() == ["1, 2", "-2.0, –"]
    assert table.loc["si", "verdict"] == "not reproduced"
    assert table.loc["gpm"].tolist()[:3] == ["–", "59.1 ± 1.26", "not run"]
    assert table.loc["gpm (lr=1.0)"].tolist()[:3] == ["59.0", "–", "–"]


def test_a_shortened_run_meets_amphibians_first_tasks_and_no_published_number():
    full, short = made_up("amphibian", 64), made_up("mer", 60, tasks=3)
    assert comparison([full], [short]).loc["mer"].tolist()[::2][:2] == ["–", "3 of 20 tasks run"]
    table = comparison([short], [full])
    assert table.loc["mer", ["ACC (%)", "ACC minus Amphibian's"]].tolist() == ["51.5", "-4.0"]
    assert table.index.tolist() == ["mer"]
    assert "published ACC" not in table


def test_a_copy_counts_once_a_conflict_is_refused_and_versions_stay_apart():
    record = made_up("er", 48)
    assert summary([record, record]).loc["er", "seeds"] == "0"
    with pytest.raises(InputError, match="er with seed 0 give different results"):
        summary([record, made_up("er", 49)])
    table = summary([record, made_up("er", 49) | {"fingerprint": [1, 2, 3]}])
    assert table.loc[["er, version 1", "er, version 2"], "acc"].tolist() == [48, 49]


def test_the_command_prints_one_table_for_each_problem(tmp_path, capsys):
    saved(tmp_path, made_up("amphibian", 64))
    saved(tmp_path / "another machine", made_up("mer", 60, tasks=3))
    saved(tmp_path / ".ipynb_checkpoints", made_up("amphibian", 1))
    assert main(["report", str(tmp_path)]) == 0
    full, short = capsys.readouterr().out.split("split-cifar100, ")[1:]
    assert full.startswith("20 tasks")
    assert "64.0" in full
    assert short.startswith("3 tasks")
    assert "-4.0" in short

    rows = [*csv.DictReader(io.StringIO(report(tmp_path, "csv")))]
    measured = [
        (r["method"], r["tasks"], r["acc"], r["acc_minus_amphibian"]) for r in rows if r["acc"]
    ]
    assert measured == [("amphibian", "20", "64.0", ""), ("mer", "3", "51.5", "-4.0")]


@pytest.mark.parametrize(("name", "message"), [("", "holds no records"), ("x", "not a folder")])
def test_a_folder_without_records_is_named(tmp_path, capsys, name, message):
    assert main(["report", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err


def test_a_name_stays_text_in_every_format(tmp_path):
    name = "=1|<b>*a*[x](y)\\oops_%$\n\x1b[0m"
    saved(
        tmp_path,
        made_up("sgd", 40, tasks=2) | {"method": name, "settings": {"evaluate_on": "test"}},
    )
    clean = name.replace("\n\x1b", "  ")
    assert clean in report(tmp_path, "text")
    assert next(csv.DictReader(io.StringIO(report(tmp_path, "csv"))))["method"] == f"'{clean}"
    html = MarkdownIt().enable("table").render(report(tmp_path, "markdown"))
    assert f">{clean.replace('<b>', '&lt;b&gt;')}</td>" in html
    assert r"=1$|$$<$b$>${*}a{*}{[}x](y)\textbackslash{}oops\_\%\$" in report(tmp_path, "latex")


def test_a_method_of_ones_own_runs_and_joins_the_table(tmp_path):
    class Sign(Learner):
        name = "sign"

        def learn(self, weights, x, y):
            loss, gradient = self.gradients.on(x, y).gradient(weights)
            weights -= 0.003 * gradient.sign()
            return loss

    check_method(Sign)
    records = [run(name, "digits", tasks=2, out=tmp_path) for name in ("sign", "joint")]
    table = comparison(records)
    assert table.loc["sign", "ACC (%)"] == f"{records[0]['acc']:.1f}"
    assert table.loc["joint", "BWT (%)"] == "–"
    assert "sign" in report(tmp_path)


def stopped(record, tasks_done):
    kept = {key: value for key, value in record.items() if key not in ("acc", "bwt")}
    rows = [row[: task + 1] for task, row in enumerate(record["accuracy"][:tasks_done])]
    return kept | where_it_stopped(Progress(accuracy=rows))


def test_ablations_show_every_seed_whether_it_finished_or_not():
    runs = [
        stopped(made_up("amphibian", 50, seed=1, tasks=5, outer_clip=None), 4),
        made_up("amphibian", 50, tasks=5, outer_clip=None),
        made_up("amphibian", 60),
        made_up("amphibian", 90, tasks=2, shuffle=False),
        made_up("amphibian", 90, outer_clip=None, inner_clip=None),
    ]
    variants = {"default": {}, "unclipped": {"outer_clip": None}, "ordered": {"shuffle": False}}
    assert ablations.effects(variants, runs, tasks=5).to_numpy().tolist() == [
        ["52.5", "0.0", "0"],
        ["42.5, diverged", "0.0, –", "0, 1"],
        ["not run", "", ""],
    ]


def test_a_run_that_diverged_later_still_has_its_first_tasks():
    late = stopped(made_up("amphibian", 60), 7)
    assert ablations.effects({"default": {}}, [late], tasks=5).iloc[0, 0] == "52.5"


def test_a_search_over_rates_keeps_its_variants_apart():
    runs = [
        made_up("amphibian", 50, scale_init=0.1, meta_loss="last"),
        stopped(made_up("amphibian", 50, outer_clip=None), 0),
    ]
    table = ablations.by_rates({"last": {"meta_loss": "last"}, "raw": {"outer_clip": None}}, runs)
    assert table.to_dict("index") == {
        (0.5, 1.0): {"last": "–", "raw": "diverged"},
        (0.1, 1.0): {"last": "50.0", "raw": "–"},
    }


def test_a_seed_that_diverged_is_listed_and_spoils_the_verdict():
    failed = [stopped(made_up(name, 0, seed=1), 0) for name in ("gpm", "ncl", "sgd", "amphibian")]
    table = comparison([made_up("gpm", 59), made_up("amphibian", 65, seed=1)], failed)
    assert table.loc[["gpm", "ncl", "sgd", "amphibian"], ["verdict", "seeds"]].values.tolist() == [
        ["not reproduced", "0; 1 diverged"],
        ["not reproduced", "1 diverged"],
        ["–", "1 diverged"],
        ["reproduced", "1"],
    ]
