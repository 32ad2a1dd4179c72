"""e-valuator with its defaults, counted by the same rule: an alarm at a run's last step is no halt."""

import numpy as np
import pandas as pd
from evaluator import EValuator

from midcourse.calibration._runs import Steps, prefixes

RUN, STEP, SCORES = "uq_problem_idx", "num_steps", "judge_probability_series"
CHECKED_ROWS = 500


class Batched(EValuator):
    """Its own models and threshold, but asked once for each step number, not for each row, which takes far longer."""

    def _compute_e_vals_for_variant(self, df, which):
        values = pd.Series(np.nan, df.index)
        for step, rows in df.groupby(STEP):
            if model := self.step_models_split.get(step):
                scaled = self.step_scalers_split[step].transform(rows[SCORES].tolist())
                failure, success = model.predict_proba(scaled).clip(1e-6, 1 - 1e-6).T
                values[rows.index] = failure / success * (self.base_probs_split["p1"] / self.base_probs_split["p0"])
        values = values.groupby(df[RUN]).ffill().fillna(1).to_numpy()
        np.testing.assert_allclose(values[:CHECKED_ROWS], super()._compute_e_vals_for_variant(df[:CHECKED_ROWS], which))
        return values


def e_valuator(seen, unseen, budget, false_halt_rate):
    peer = Batched(alphas=[budget])
    peer.fit(as_frame((run, run.rows[:count]) for run in seen for count in range(1, len(run.rows) + 1)))
    steps = ((run, run.rows[: len(scores)]) for run in unseen for _, scores in prefixes(run))
    evidence = peer.apply(as_frame(steps))["PAC_e_val"].to_numpy()

    tradeoff = Steps.of(unseen).tradeoff
    alarms = np.where(evidence > peer.thresholds[budget], 1, -np.inf)
    own = max(zip(*tradeoff(alarms), strict=True))
    matched = max(point for point in zip(*tradeoff(evidence), strict=True) if point[0] <= false_halt_rate)
    return {"e-valuator, same budget": own, "e-valuator, matched": matched}


def as_frame(steps):
    records = [(run.id, rows[-1].step, int(run.success), [row.score for row in rows]) for run, rows in steps]
    return pd.DataFrame(records, columns=[RUN, STEP, "solved", SCORES])
