"""Scores as rewards for reinforcement learning."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from midcourse.ledger import Ledger
from midcourse.selection.choice import CONCURRENCY, check_count
from midcourse.trajectory import Run
from midcourse.verifiers import VerifierLike, as_verifier

__all__ = ["VerifierReward", "step_rewards"]

_Text: TypeAlias = str | Sequence[dict[str, Any]]


class VerifierReward:
    """A reward function for TRL: `GRPOTrainer(model, reward_funcs=VerifierReward(verifier), ...)`.

    Each completion is judged as the gate would judge it. One that cannot be scored gets None, which TRL leaves out.

    Args:
        concurrency: The most completions that are judged at a time.
    """

    def __init__(self, verifier: VerifierLike, *, concurrency: int = CONCURRENCY) -> None:
        check_count("concurrency", concurrency)
        self._verifier, self._concurrency = as_verifier(verifier), concurrency

    def __call__(self, prompts: Sequence[_Text], completions: Sequence[_Text], **columns: Any) -> list[float | None]:
        if len(prompts) != len(completions):
            raise ValueError(f"There are {len(prompts)} prompts, but {len(completions)} completions.")
        threads = [
            [*_as_messages(prompt, "user"), *_as_messages(completion, "assistant")]
            for prompt, completion in zip(prompts, completions, strict=True)
        ]
        # Copies share one score, or the verifier's noise would give one of them an advantage.
        distinct: dict[str, Run] = {repr(thread): thread for thread in threads}
        with ThreadPoolExecutor(self._concurrency) as pool:
            scores = dict(zip(distinct, pool.map(self._verifier.judge, distinct.values()), strict=True))
        return [scores[repr(thread)].value for thread in threads]


def step_rewards(scores: Iterable[float | None] | Mapping[str, Any], *, discount: float = 1.0) -> list[float]:
    """A reward for each step: `discount` times its score, minus the score before it. The run starts from 0.

    A step with no score keeps the one before it. The discounted sum depends only on the last score and the number
    of steps, so going down and up again earns nothing.

    Args:
        scores: A progress curve, or a run's `verification` record.
    """
    if not 0 < discount <= 1:
        raise ValueError(f"discount must be above 0 and at most 1, not {discount}.")
    curve = [each.value for each in Ledger.from_json(scores).scores] if isinstance(scores, Mapping) else scores
    rewards, before = [], 0.0
    for step, score in enumerate(curve, 1):
        if score is not None and not 0 <= score <= 1:
            raise ValueError(f"The score of step {step} must be None or between 0 and 1, not {score}.")
        after = before if score is None else score
        rewards.append(discount * after - before)
        before = after
    return rewards


def _as_messages(text: _Text, role: str) -> Sequence[dict[str, Any]]:
    return [{"role": role, "content": text}] if isinstance(text, str) else text
