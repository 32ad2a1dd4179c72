"""A verifier that knows each candidate's worth, and a model whose samples differ."""

import re
import threading
from collections import Counter

from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from midcourse import Score, Usage
from midcourse._plans import done
from midcourse.testing import ScriptedModel, ScriptedVerifier

_counting = threading.Lock()


def worth(text):
    """A candidate states its worth, as in "worth 0.7"."""
    stated = re.findall(r"worth (\d\.\d+)", text)
    return float(stated[-1]) if stated else 0.0


def candidates(*values):
    return [f"Candidate {index}, worth {value:.3f}" for index, value in enumerate(values)]


class Referee(ScriptedVerifier):
    can_compare = True
    repeats = 1

    def __init__(self, *script, repeats=1, bias=0.0, fails=lambda first, second: False, **options):
        super().__init__(*script, **options)
        self.repeats, self.bias, self.fails = repeats, bias, fails
        self.tasks, self.pairs = [], []

    def _compare(self, task, first, second, *, repeat=0):
        self.tasks.append(task)
        self.pairs.append((first, second))
        usage = Usage(1, 100, 40, 10)
        if self.fails(first, second):
            return done((Score(None, cause="timeout", detail="Too slow.", usage=usage), Score(None, cause="timeout")))
        return done((Score(worth(first) + self.bias, usage=usage), Score(worth(second))))


class SamplingModel(ScriptedModel):
    """A turn that is a list gives its entries to successive calls. An exception is raised."""

    calls: dict = Counter()  # noqa: RUF012 (pydantic copies the default)
    barrier: object = None

    def _generate(self, messages, *args, **kwargs):
        taken = sum(message.type == "ai" for message in messages)
        turn = self.turns[min(taken, len(self.turns) - 1)]
        with _counting:
            sample = turn[self.calls[taken] % len(turn)] if isinstance(turn, list) else turn
            self.calls[taken] += 1
        if self.barrier:
            self.barrier.wait(5)
        if isinstance(sample, Exception):
            raise sample
        return ScriptedModel(turns=[sample])._generate(messages)

    def _stream(self, messages, *args, **kwargs):
        reply = self._generate(messages).generations[0].message
        for word in re.findall(r"\S+\s*", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=reply.tool_calls))
