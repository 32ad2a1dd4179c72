"""Running Flan-T5 on the CPU. Importing this needs the `local` extra, and every call blocks."""

import threading
from functools import cache
from typing import NamedTuple, cast

import numpy as np
from ctranslate2 import Translator
from safetensors import SafetensorError
from sentencepiece import SentencePieceProcessor

from midcourse.errors import SetupError
from midcourse.records import Usage
from midcourse.verifiers.local.convert import TOKENIZER, converted

_END = "</s>"
_LONGEST_REPLY = 8
_loading = threading.Lock()


class YesOrNo(NamedTuple):
    """The probability of each word as the reply's first token."""

    yes: float
    no: float
    usage: Usage


class LocalModel:
    def __init__(self, source: str) -> None:
        folder = converted(source)
        try:
            self._translator = Translator(str(folder))
        except RuntimeError as error:
            raise ValueError(f"{error}. To convert it again, delete {folder}") from error
        self._pieces = SentencePieceProcessor(model_file=str(folder / TOKENIZER))
        self._yes, self._no = (
            [ids[0] for ids in self._pieces.encode([word, word.lower()]) if len(ids) == 1] for word in ("Yes", "No")
        )

    def tokenize(self, text: str) -> list[str]:
        """Control tokens in the text, such as "</s>", come out as plain characters."""
        return cast(list[str], self._pieces.encode(text, out_type=str))

    def yes_or_no(self, prompt: list[str]) -> YesOrNo:
        [result] = self._translator.translate_batch(
            [[*prompt, _END]], beam_size=1, max_decoding_length=1, return_logits_vocab=True
        )
        logits = np.array(result.logits[0][0], dtype=np.float64)
        weights = np.exp(logits - logits.max())
        yes, no = (float(weights[ids].sum() / weights.sum()) for ids in (self._yes, self._no))
        return YesOrNo(yes, no, Usage(requests=1, input_tokens=len(prompt) + 1, output_tokens=1))

    def reply(self, prompt: list[str]) -> tuple[str, Usage]:
        [result] = self._translator.translate_batch([[*prompt, _END]], beam_size=1, max_decoding_length=_LONGEST_REPLY)
        tokens = result.hypotheses[0]
        return self._pieces.decode(tokens), Usage(requests=1, input_tokens=len(prompt) + 1, output_tokens=len(tokens))


_loaded = cache(LocalModel)


def load(source: str) -> LocalModel:
    """One copy serves the whole process. A failed download is an outage, not a mistake: `ConnectionError`."""
    with _loading:
        try:
            return _loaded(source)
        except ConnectionError:
            raise
        except (OSError, LookupError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
            raise SetupError(f"Cannot load the local model {source}: {error}") from error
