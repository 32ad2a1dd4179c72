"""The whole path on real runs with the embedded verifier: score, calibrate, evaluate.

Scores are cached in the work folder, so a second run takes seconds.
"""

import argparse
import random
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from rich.console import Console
from rich.progress import track
from rich.table import Table

from midcourse import tables
from midcourse.calibration import Evaluation, calibrate, evaluate
from midcourse.logs import RecordedRun, read_runs
from midcourse.logs.cache import ScoreCache
from midcourse.logs.output import write_table
from midcourse.logs.scoring import Scorer
from midcourse.verifiers import Scoring, Verifier

METHODS = {
    "expectation": Scoring(),
    "argmax": Scoring(method="argmax"),
    "confidence": Scoring(method="confidence"),
}
BUDGET = 0.05
SPLITS = 10


def score(logs: Path, method: str, table: Path) -> list[tables.ScoredRun]:
    runs = [run for run in read_runs(logs) if isinstance(run, RecordedRun)]
    with closing(ScoreCache(table.with_suffix(".csv.cache"))) as cache:
        scored = Scorer(Verifier("local", scoring=METHODS[method]), cache).score_all(runs, concurrency=1)
        write_table(table, track(scored, method, len(runs), console=Console(stderr=True)), cache)
    return tables.read_table(table)


def blinded(runs: Sequence[tables.ScoredRun]) -> list[tables.ScoredRun]:
    """The control: a policy then has only step numbers and repetition to go on."""
    return [replace(run, rows=tuple(replace(row, score=0.5) for row in run.rows)) for run in runs]


def held_out(runs: Sequence[tables.ScoredRun], seed: int) -> Evaluation:
    """Calibrate on half of the tasks, and evaluate on the others."""
    tasks = sorted({run.task for run in runs})
    seen = set(random.Random(seed).sample(tasks, len(tasks) // 2))
    policy = calibrate([run for run in runs if run.task in seen], false_halts=BUDGET)
    return evaluate([run for run in runs if run.task not in seen], policy)


def figures(runs: Sequence[tables.ScoredRun]) -> dict[str, str]:
    rows = [row for run in runs for row in run.rows]
    whole = evaluate(runs, calibrate(runs, false_halts=BUDGET))
    splits = [held_out(runs, seed) for seed in range(SPLITS)]
    return {
        "Steps with a score": f"{sum(row.score is not None for row in rows):,} of {len(rows):,}",
        "AUC, last mid-run score": f"{whole.quality.auc:.2f}",
        "AUC, gate": f"{whole.quality.gate_auc:.2f}",
        "Ties, last mid-run score": f"{whole.quality.tie_rate:.1%}",
        "Wrong answers accepted at 0.5": f"{whole.false_accept_rate:.1%}",
        "Right answers rejected at 0.5": f"{whole.false_reject_rate:.1%}",
        "False halts, held out": f"{fmean(each.false_halt_rate for each in splits):.1%}",
        "Failed steps saved, held out": f"{fmean(each.failed_steps_saved for each in splits):.1%}",
        "Saved by the best step cap": f"{fmean(e.baselines['step_cap']['failed_steps_saved'] for e in splits):.1%}",
        "Splits that beat a step cap": f"{sum(each.beats_step_cap for each in splits)} of {SPLITS}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="?", type=Path, default=Path("../shared/data/runs/short_fever.jsonl.gz"))
    parser.add_argument("--work", type=Path, default=Path(".tools/local_path"), help="where the scores are kept")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    name = options.logs.name.split(".")[0]
    scored = [score(options.logs, method, options.work / f"{name}-{method}.csv") for method in METHODS]
    columns = [figures(runs) for runs in (*scored, blinded(scored[0]))]
    table = Table(f"{name}, {len(scored[0])} runs", *METHODS, "always 0.5", box=None)
    for figure in columns[0]:
        table.add_row(figure, *(column[figure] for column in columns))
    Console().print(table)


if __name__ == "__main__":
    main()
