"""What good work must do."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from midcourse._text import clean


class Criterion(NamedTuple):
    name: str
    description: str
    weight: float = 1.0


Criteria: TypeAlias = str | Sequence[str | Criterion] | Mapping[str, str | float | tuple[str, float]]

PRESETS: Mapping[str, Mapping[str, str]] = {
    "general": {"task": "The request is met in full, and the observed results bear out what the agent says."},
    "coding": {
        "specification": "Every requirement of the task is met: the files, names, formats and constraints it gives.",
        "output": "The output observed after the last change is what the task asks for.",
        "errors": "No error, failing test or crash in the results is left unresolved.",
    },
    "research": {
        "answer": "The answer addresses the whole question that was asked.",
        "support": "Each claim and citation in the answer is backed by a source that the agent retrieved.",
        "candour": "Gaps and conflicts in the sources are stated, not guessed away.",
    },
    "support": {
        "resolution": "The customer's request is resolved, or rightly declined or handed on.",
        "policy": "Every action keeps to the agent's instructions, with any checks and consent that they require.",
        "accuracy": "What the customer is told matches what the tools returned and did.",
    },
}


def as_criteria(criteria: Criteria | None = None) -> tuple[Criterion, ...]:
    """Read a preset's name, one sentence, a list of sentences, or a mapping.

    A mapping goes from name to sentence, from name to (sentence, weight), or from sentence to weight.
    """
    if criteria is None:
        criteria = "general"
    if isinstance(criteria, str):
        if criteria.isascii() and criteria.isidentifier() and criteria not in PRESETS:
            raise ValueError(f"There is no preset {criteria!r}. Choose {', '.join(PRESETS)}, or write a sentence.")
        criteria = PRESETS.get(criteria, [criteria])
    if isinstance(criteria, Mapping):
        read = [_from_item(name, value) for name, value in criteria.items()]
    else:
        read = [each if isinstance(each, Criterion) else Criterion(each, each) for each in criteria]
    if not read:
        raise ValueError("A verifier needs at least one criterion.")
    if len({each.name for each in map(_checked, read)}) < len(read):
        raise ValueError("Two criteria have the same name.")
    return tuple(Criterion(clean(each.name), clean(each.description), float(each.weight)) for each in read)


def weighted_mean(criteria: Sequence[Criterion], values: Mapping[str, float]) -> float:
    """The mean of `values`, which holds a value by name for one or more of the criteria."""
    present = [each for each in criteria if each.name in values]
    return sum(each.weight * values[each.name] for each in present) / sum(each.weight for each in present)


def _from_item(name: str, value: str | float | tuple[str, float]) -> Criterion:
    if isinstance(value, str):
        return Criterion(name, value)
    return Criterion(name, *value) if isinstance(value, Sequence) else Criterion(name, name, value)


def _checked(criterion: Criterion) -> Criterion:
    name, description, weight = criterion
    if not all(isinstance(text, str) and text.strip() for text in (name, description)):
        raise ValueError(f"A criterion must be some text, not {description!r}.")
    if not isinstance(weight, int | float) or not 0 < weight < math.inf:
        raise ValueError(f"The weight of {name!r} must be a number above 0, not {weight!r}.")
    return criterion
