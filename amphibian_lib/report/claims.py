"""The paper's empirical claims about Split CIFAR-100, judged from records."""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from statistics import mean
from typing import NamedTuple

from amphibian_lib.experiments.records import Record
from amphibian_lib.report import analyses, published
from amphibian_lib.report.tables import first_tasks, follows_paper, label, training_minutes

REHEARSAL = "er", "gem", "agem", "mer", "derpp", "cls-er", "la-maml"
REHEARSAL_FREE = "ewc", "si", "gpm", "sgp", "ncl"
BETAS = 0.001, 0.01, 0.1

#: A run's score, given Amphibian's run on the same stream; `None` if it lacks the probe.
Measure = Callable[[Record, Record], float | None]


class Finding(NamedTuple):
    claim: str
    evidence: str
    verdict: str


class Runs:
    """Runs by label and seed, each of which is compared with Amphibian's run of that seed."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.by_label: dict[str, dict[int, Record]] = {}
        for record in sorted(records, key=lambda record: record["seed"]):
            self.by_label.setdefault(label(record), {})[record["seed"]] = record

    def scores(self, name: str, measure: Measure) -> dict[int, float]:
        references = self.by_label.get("amphibian", {})
        scores = {
            seed: measure(run, references[seed])
            for seed, run in self.by_label.get(name, {}).items()
            if seed in references
        }
        return {seed: score for seed, score in scores.items() if score is not None}

    def level(
        self, claim: str, measure: Measure, low: float, high: float, form: str = "{:.1f}"
    ) -> Finding:
        """Whether Amphibian's mean score lies between `low` and `high`."""
        if not (scores := self.scores("amphibian", measure)):
            return Finding(claim, "", "not run")
        value = mean(scores.values())
        return Finding(
            claim, f"{form.format(value)} {_seeds(scores)}.", _verdict([low <= value <= high])
        )

    def order(
        self,
        claim: str,
        measure: Measure,
        pairs: Iterable[tuple[str, str]],
        form: str = "{:.1f}",
        factor: float = 1,
    ) -> Finding:
        """Whether each pair's first scores over `factor` times its second, on shared seeds."""
        # Outcome → the run compared with → its rivals, so that Amphibian's score is given once.
        found: dict[bool, dict[str, list[str]]] = {False: {}, True: {}}
        missing: list[str] = []
        for pair in pairs:
            scores = [self.scores(name, measure) for name in pair]
            if not (seeds := [seed for seed in scores[0] if seed in scores[1]]):
                missing += [n for n, each in zip(pair, scores, strict=True) if not each] or pair
                continue
            high, low = (mean(each[seed] for seed in seeds) for each in scores)
            texts = [f"{pair[0]} {form.format(high)}", f"{pair[1]} {form.format(low)}"]
            reference, rival = texts[::-1] if pair[1] == "amphibian" else texts
            found[high > factor * low].setdefault(f"{reference} {_seeds(seeds)}", []).append(rival)
        evidence = [
            f"{'Holds' if holds else 'Fails'} for {', '.join(rivals)}, against {reference}."
            for holds, groups in found.items()
            for reference, rivals in groups.items()
        ]
        if missing:
            evidence.append(f"Not run: {', '.join(dict.fromkeys(missing))}.")
        outcomes = [holds for holds, groups in found.items() if groups]
        return Finding(claim, " ".join(evidence), _verdict(outcomes, complete=not missing))


def findings(paper: Sequence[Record], ablations: Sequence[Record] = ()) -> list[Finding]:
    """Judge each claim from the full runs in `paper`, and from shorter `ablations` of Amphibian."""
    full = [r for r in paper if _is_the_papers_problem(r)]
    runs, ours = Runs(full), published.TABLE_1["amphibian"]
    dial = ["amphibian", *(f"amphibian (beta={beta})" for beta in BETAS)]
    tle, lower_tle = published.LEARNING_EFFICIENCY, _trail(REHEARSAL_FREE)
    return [
        runs.level(
            f"ACC is {ours.acc} (Table 1), to within {ours.tolerance:g} points.",
            _acc,
            ours.acc - ours.tolerance,
            ours.acc + ours.tolerance,
        ),
        runs.level(
            f"BWT is {ours.bwt} (Table 1), to within twice its published deviation.",
            _bwt,
            ours.bwt - 2 * ours.bwt_std,
            ours.bwt + 2 * ours.bwt_std,
            "{:.2f}",
        ),
        runs.order(
            "ACC beats each rehearsal-free baseline (Table 1).", _acc, _lead(REHEARSAL_FREE)
        ),
        runs.order("ACC beats each rehearsal method (Table 1).", _acc, _lead(REHEARSAL)),
        runs.order("BWT is higher than La-MAML's (section 6.1).", _bwt, _lead(["la-maml"])),
        runs.level(
            f"Mean TLE is {tle:g}% (Figure 3a), to within 5 points.", _tle, tle - 5, tle + 5
        ),
        runs.order("Each rehearsal-free baseline has a higher TLE (Figure 3b).", _tle, lower_tle),
        runs.order(
            "Few-shot transfer beats the rehearsal-free baselines and La-MAML (Figure 4b).",
            _transfer,
            _lead([*REHEARSAL_FREE, "la-maml"]),
        ),
        runs.level(
            "Extra memory is up to about 0.5% of the network (section 6.1): under 1%.",
            _memory,
            0,
            1,
            "{:.1f}%",
        ),
        runs.order(
            "Baselines use orders of magnitude more memory (Figure 4c): over ten times as much.",
            _memory,
            _trail([*REHEARSAL, *REHEARSAL_FREE]),
            "{:.1f}%",
            10,
        ),
        runs.order(
            "Training is slower than the rehearsal-free baselines, and faster than La-MAML and MER "
            "(Figure A.1b).",
            _minutes,
            [*_lead(REHEARSAL_FREE), *_trail(["la-maml", "mer"])],
            "{:.0f} min",
        ),
        runs.order("ACC falls with each row of Table 3.", _acc, pairwise(published.TABLE_3)),
        runs.order("A larger β lowers ACC (Figure 5a).", _acc, pairwise(dial)),
        runs.order("A larger β raises BWT (Figure 5b).", _bwt, pairwise(dial[::-1]), "{:.2f}"),
        runs.level(
            "The losses of tasks 1 and 5 rise very little (Figure 6): each by under a tenth.",
            _loss_rise,
            -100,
            10,
            "The larger rise is {:.0f}%",
        ),
        runs.level(
            "Active directions become fewer (Figure A.3): no layer has more after the last task "
            "than after the first.",
            _growing_layers,
            0,
            0,
            "{:g} layers have more",
        ),
        _without_accumulation(ablations, full),
    ]


def _is_the_papers_problem(record: Record) -> bool:
    settings = {k: v for k, v in record["settings"].items() if k != "beta"}
    unpulled = record | {"settings": settings} if record["method"] == "amphibian" else record
    return record["benchmark"] == "split-cifar100" and follows_paper(unpulled)


def _without_accumulation(ablations: Sequence[Record], full: Sequence[Record]) -> Finding:
    short = [r for r in ablations if r["tasks"] == 5 and r["settings"]["evaluate_on"] == "test"]
    runs = Runs([*short, *(first_tasks(r, 5) for r in full if label(r) == "amphibian")])
    variant = ["amphibian (accumulate=False)"]
    learns = runs.order("", _when_learned, _trail(variant), "{:.1f}% when learned", 0.9)
    forgets = runs.order("", _bwt, _lead(variant), "BWT {:.1f}")
    return Finding(
        "Without accumulating the scales, it learns fast and forgets (section 4): on five tasks, "
        "90% of the accuracy when learned, and a lower BWT.",
        " ".join(dict.fromkeys([learns.evidence, forgets.evidence])),
        forgets.verdict if learns.verdict == "reproduced" else learns.verdict,
    )


def _lead(rivals: Iterable[str]) -> list[tuple[str, str]]:
    return [("amphibian", rival) for rival in rivals]


def _trail(rivals: Iterable[str]) -> list[tuple[str, str]]:
    return [(rival, "amphibian") for rival in rivals]


def _verdict(outcomes: Sequence[bool], complete: bool = True) -> str:
    if not outcomes:
        return "not run"
    if not all(outcomes):
        return "not reproduced"
    return "reproduced" if complete else "holds so far"


def _seeds(seeds: Collection[int]) -> str:
    return f"({'seed' if len(seeds) == 1 else 'seeds'} {', '.join(map(str, seeds))})"


def _acc(run: Record, _: Record) -> float:
    return run["acc"]


def _bwt(run: Record, _: Record) -> float:
    return run["bwt"]


def _when_learned(run: Record, _: Record) -> float:
    return mean(row[task] for task, row in enumerate(run["accuracy"]))


def _tle(run: Record, reference: Record) -> float | None:
    if "curves" not in run["probes"]:
        return None
    return analyses.efficiency_table([run], reference)["mean TLE (%)"].item()


def _transfer(run: Record, _: Record) -> float | None:
    if "transfer" not in run["probes"]:
        return None
    return analyses.transfer_table([run])["transfer (%)"].item()


def _memory(run: Record, _: Record) -> float | None:
    memory = run.get("memory")
    return 100 * memory["extra_bytes"] / memory["model_bytes"] if memory else None


def _minutes(run: Record, _: Record) -> float:
    return training_minutes(run)


def _loss_rise(run: Record, _: Record) -> float | None:
    losses = [plane["path_loss"] for plane in run["probes"].get("landscapes", [])]
    return max((100 * (path[-1] / path[0] - 1) for path in losses), default=None)


def _growing_layers(run: Record, _: Record) -> float:
    first, *_later, last = run["probes"]["active_scales"]
    return sum(last[layer] > share for layer, share in first.items())
