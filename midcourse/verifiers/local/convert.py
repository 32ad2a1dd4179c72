"""From a T5 checkpoint to a cached CTranslate2 model. CTranslate2's own converter needs torch; this does not."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ctranslate2.specs import Activation, TransformerSpec
from filelock import FileLock
from huggingface_hub import cached_assets_path, hf_hub_download
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from midcourse._text import digest

TOKENIZER = "spiece.model"
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"
_FILES = (_CONFIG, TOKENIZER, _WEIGHTS)
_FLAN_T5 = {"model_type": "t5", "feed_forward_proj": "gated-gelu"}
_FORMAT = "int8-v1"


def converted(source: str) -> Path:
    """The folder of the converted model. The first call for a source makes it; later ones need no network."""
    folder = Path(source).expanduser()
    is_folder = folder.is_dir()
    identity = repr([folder.resolve(), *(_stamp(folder / name) for name in _FILES)]) if is_folder else source
    target = cached_assets_path("midcourse", "local", _FORMAT) / f"{folder.name}-{digest(identity, 8)}"
    if target.is_dir():
        return target
    # The lock spares other processes the work. The rename means that none ever sees half a model.
    with FileLock(f"{target}.lock"), TemporaryDirectory(dir=target.parent) as scratch:
        if not target.is_dir():
            config = json.loads(_fetch(source, _CONFIG).read_bytes())
            if not (isinstance(config, dict) and _FLAN_T5.items() <= config.items()):
                raise ValueError("it is not a Flan-T5 model")
            draft = Path(scratch, "model")
            _convert(config, _fetch(source, TOKENIZER), _fetch(source, _WEIGHTS), draft)
            draft.rename(target)
    return target


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


def _fetch(source: str, name: str) -> Path:
    folder = Path(source).expanduser()
    try:
        return folder / name if folder.is_dir() else Path(hf_hub_download(source, name))
    except (HFValidationError, RepositoryNotFoundError) as error:
        raise ValueError("it is neither a folder nor a model that you can read on Hugging Face") from error
    except RemoteEntryNotFoundError as error:
        raise ValueError(f"it has no {name}") from error
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        raise ConnectionError(f"Could not download {source} from Hugging Face: {error.__cause__ or error}") from error


def _convert(config: dict[str, Any], tokenizer: Path, weights: Path, target: Path) -> None:
    spec = TransformerSpec.from_config(
        (config["num_layers"], config["num_decoder_layers"]),
        config["num_heads"],
        activation=Activation.GELUTanh,
        ffn_glu=True,
        relative_attention_bias=True,
        rms_norm=True,
    )
    with safe_open(weights, "numpy") as checkpoint:
        _Loader(checkpoint, config.get("relative_attention_max_distance", 128)).fill(spec)

    pieces = SentencePieceProcessor(model_file=str(tokenizer))
    vocabulary = pieces.id_to_piece(list(range(len(pieces))))
    vocabulary += [f"<unused_{index}>" for index in range(len(pieces), config["vocab_size"])]
    spec.register_source_vocabulary(vocabulary)
    spec.register_target_vocabulary(vocabulary)
    spec.config.bos_token = spec.config.decoder_start_token = vocabulary[config["decoder_start_token_id"]]

    spec.validate()
    spec.optimize(quantization="int8")
    target.mkdir()
    spec.save(str(target))
    shutil.copyfile(tokenizer, target / TOKENIZER)


class _Loader:
    """Puts each of the checkpoint's arrays in its place in the spec."""

    def __init__(self, checkpoint: Any, max_distance: int) -> None:
        self._checkpoint, self._max_distance = checkpoint, np.int32(max_distance)

    def fill(self, spec: Any) -> None:
        spec.encoder.embeddings[0].weight = spec.decoder.embeddings.weight = self._weight("shared")
        spec.decoder.projection.weight = self._weight("lm_head")
        self._stack(spec.encoder, "encoder")
        self._stack(spec.decoder, "decoder")

    def _stack(self, stack: Any, side: str) -> None:
        stack.scale_embeddings = False
        stack.layer_norm.gamma = self._weight(f"{side}.final_layer_norm")
        position_bias = self._weight(f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias")
        for index, layer in enumerate(stack.layer):
            block = f"{side}.block.{index}.layer"
            self._attention(layer.self_attention, f"{block}.0", "SelfAttention", fused=("qkv", "o"))
            layer.self_attention.relative_attention_bias = position_bias
            layer.self_attention.relative_attention_max_distance = self._max_distance
            if side == "decoder":
                self._attention(layer.attention, f"{block}.1", "EncDecAttention", fused=("q", "kv", "o"))
            self._feed_forward(layer.ffn, f"{block}.{2 if side == 'decoder' else 1}")

    def _attention(self, attention: Any, prefix: str, kind: str, fused: tuple[str, ...]) -> None:
        attention.queries_scale = 1.0
        attention.layer_norm.gamma = self._weight(f"{prefix}.layer_norm")
        for linear, parts in zip(attention.linear, fused, strict=True):
            linear.weight = np.concatenate([self._weight(f"{prefix}.{kind}.{part}") for part in parts])

    def _feed_forward(self, ffn: Any, prefix: str) -> None:
        ffn.layer_norm.gamma = self._weight(f"{prefix}.layer_norm")
        for linear, name in ((ffn.linear_0, "wi_0"), (ffn.linear_0_noact, "wi_1"), (ffn.linear_1, "wo")):
            linear.weight = self._weight(f"{prefix}.DenseReluDense.{name}")

    def _weight(self, name: str) -> Any:
        return self._checkpoint.get_tensor(f"{name}.weight")
