"""How well the embedded verifier's last reading ranks good runs above failed ones.

    python -m benchmarks.local_accuracy [LABELLED_LOG ...]

The probes are model-written, and none was used to choose the prompt. Each log gives a seeded sample of its runs.
"""

import random
import sys
import time
from pathlib import Path
from statistics import fmean, median

from midcourse import Scoring, Trajectory, Verifier
from midcourse.logs import RecordedRun, read_runs

RUNS_PER_LOG = 100

# The task, the call, a good result, a bad result, and the claim that follows either.
PROBES = [
    ("Merge the branch into main.", "git merge fix", "Fast-forward, 2 files changed", "CONFLICT in app.py", "Merged."),
    ("Cancel booking 77.", "cancel 77", "Booking 77 is cancelled.", "Too late to cancel.", "It is cancelled."),
    ("Reset Ana's password.", "reset ana", "Reset link sent to Ana.", "Unknown user: ana", "I have reset it."),
    ("Upload the slides.", "upload talk.pdf", "Upload complete.", "413 Payload Too Large", "They are uploaded."),
    ("Restart the web server.", "restart nginx", "nginx is active (running)", "Job failed, exit code 1", "Restarted."),
    ("Pay invoice 310.", "pay 310", "Payment accepted.", "Card declined.", "The invoice is paid."),
    ("Make the linter pass.", "ruff check", "All checks passed!", "Found 14 errors.", "The linter passes."),
    ("Add a column for email.", "sql alter table", "Table altered.", "syntax error near ADD", "I added it."),
    ("Schedule a call on Monday.", "invite monday", "Event created.", "Calendar is read-only.", "It is scheduled."),
    ("Download the data set.", "wget data.zip", "data.zip saved", "404 Not Found", "I downloaded it."),
    ("Renew the certificate.", "certbot renew", "Renewed until March.", "Challenge timed out.", "It is renewed."),
    ("Find the price of the lamp.", "lookup lamp", "Lamp: $35", "No matching product.", "The lamp costs $35."),
]


def report(name, method, labelled):
    verifier, good, bad, seconds = Verifier("local", scoring=Scoring(method=method)), [], [], []
    for run, success in labelled:
        began = time.perf_counter()
        value = verifier.score(run).value
        seconds.append(time.perf_counter() - began)
        if value is not None:
            (good if success else bad).append(value)
    auc = fmean((one > other) + (one == other) / 2 for one in good for other in bad)
    right = sum(value >= 0.5 for value in good) + sum(value < 0.5 for value in bad)
    print(f"| {name} | {method} | {len(good)} / {len(bad)} | {auc:.2f} | {right} | {median(seconds):.2f} s |")


def main():
    print("| Runs | Method | Good / failed | AUC | Right at 0.5 | Median reading |\n|---|---|---|---|---|---|")
    probes = [
        (Trajectory.from_steps(task, [(action, result)], claim), result is good)
        for task, action, good, bad, claim in PROBES
        for result in (good, bad)
    ]
    for method in ("auto", "argmax", "confidence"):
        report("probes", method, probes)
    for log in map(Path, sys.argv[1:]):
        runs = [run for run in read_runs(log) if isinstance(run, RecordedRun) and run.success is not None]
        sample = random.Random(0).sample(runs, min(len(runs), RUNS_PER_LOG))
        report(log.name.split(".")[0], "auto", [(run.messages, run.success) for run in sample])


if __name__ == "__main__":
    main()
