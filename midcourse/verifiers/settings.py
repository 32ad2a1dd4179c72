"""The option groups of `Verifier`."""

from typing import Annotated, Literal

from pydantic import Field

from midcourse._settings import Settings
from midcourse.verifiers.transcript import DEFAULT_WINDOW, MIN_WINDOW


class Scoring(Settings):
    """How a chat model's replies become a number.

    Attributes:
        method: "auto" takes the expectation over logprobs, and samples where there are none. "sampling" averages
            written letters, and "votes" is the share of PASS among PASS/KILL verdicts. Two are baselines: "argmax"
            takes the likeliest letter, and "confidence" the percentage that the model states.
        levels: The number of letters on the scale, from A.
        repeats: Replies for each criterion. By default 4 when sampling or voting, and otherwise 1.
    """

    method: Literal["auto", "sampling", "votes", "argmax", "confidence"] = "auto"
    levels: Annotated[int, Field(ge=2, le=26)] = 20
    repeats: Annotated[int, Field(ge=1, le=256)] | None = None


class Limits(Settings):
    """How much a chat model is sent.

    Attributes:
        window: The characters of a run that are shown before old steps are condensed.
        images: How many of the run's latest images are attached.
        concurrency: The most requests in flight, over all runs, threads and event loops.
    """

    window: Annotated[int, Field(ge=MIN_WINDOW)] = DEFAULT_WINDOW
    images: Annotated[int, Field(ge=0, le=20)] = 4
    concurrency: Annotated[int, Field(ge=1)] = 32
