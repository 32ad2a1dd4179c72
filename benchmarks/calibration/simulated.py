"""Made-up scored runs. They test the statistics, and say nothing about any verifier."""

import math
import random

from midcourse.tables import Row, ScoredRun


def simulate(count, seed, *, per_task=(1,), signal=0.35):
    """Runs of 3 to 12 steps that end in an answer. About two thirds succeed, and failed ones drift down by `signal`.

    A task gets one of `per_task` runs. They share most of their noise, and the tasks tried most often score lowest.
    """
    rng, runs = random.Random(seed), []
    while len(runs) < count:
        task, size = f"{rng.getrandbits(48):x}", rng.choice(per_task)
        ease = rng.betavariate(2, 1)
        offset = rng.gauss(1 - size / max(per_task), 0.7)
        shared_noise = [rng.gauss(0, 0.7) for _ in range(12)]
        for attempt in range(size):
            run, success = f"{task}-{attempt}", rng.random() < ease
            length, rows = rng.randint(3 if success else 5, 12), []
            for step in range(1, length + 1):
                logit = offset + shared_noise[step - 1] + rng.gauss(0, 0.2) - (not success) * signal * step
                score = round(1 / (1 + math.exp(-logit)), 3)
                rows.append(Row(run, step, score, success, task=task, final=step == length))
            runs.append(ScoredRun(run, tuple(rows), success, task))
    return runs[:count]
