"""Fetching and converting, on a tiny checkpoint of zeros that has Flan-T5's shape and tokenizer."""

import hashlib
import json
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import save_file

from midcourse import Scoring, SetupError, Trajectory, Verifier
from midcourse.verifiers.local import DEFAULT_SOURCE, LocalVerifier, convert
from midcourse.verifiers.local.convert import TOKENIZER, converted

RUN = Trajectory.from_steps("Add 2 and 2.", [("add", "4")])
WIDTH, VOCABULARY = 8, 32_128


@pytest.fixture(scope="module")
def tokenizer():
    return converted(DEFAULT_SOURCE) / TOKENIZER


@pytest.fixture
def cache(tmp_path, monkeypatch, tokenizer):
    (folder := tmp_path / "cache").mkdir()
    monkeypatch.setattr(convert, "cached_assets_path", lambda *names: folder)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
    return folder


@pytest.fixture
def checkpoint(tmp_path, tokenizer, cache):
    shapes = {"shared": (VOCABULARY, WIDTH), "lm_head": (VOCABULARY, WIDTH)}
    for side, kinds in (("encoder", ["SelfAttention"]), ("decoder", ["SelfAttention", "EncDecAttention"])):
        shapes[f"{side}.final_layer_norm"] = (WIDTH,)
        shapes[f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (32, 1)
        for index, kind in enumerate([*kinds, "DenseReluDense"]):
            shapes[f"{side}.block.0.layer.{index}.layer_norm"] = (WIDTH,)
            for part in ("wi_0", "wi_1", "wo") if kind == "DenseReluDense" else "qkvo":
                shapes[f"{side}.block.0.layer.{index}.{kind}.{part}"] = (WIDTH, WIDTH)
    (folder := tmp_path / "tiny").mkdir()
    weights = {f"{name}.weight": np.zeros(shape, np.float32) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    shutil.copy(tokenizer, folder)
    sizes = {"num_layers": 1, "num_decoder_layers": 1, "num_heads": 1, "vocab_size": VOCABULARY}
    config = {"model_type": "t5", "feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0, **sizes}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def models_in(cache):
    return [path for path in cache.iterdir() if path.is_dir()]


def use_hub(monkeypatch, port):
    template = f"http://127.0.0.1:{port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture
def hub(checkpoint, monkeypatch):
    """Serves the checkpoint as "acme/tiny", and gives the list of downloads."""
    downloads = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            name, is_known = self.path.rpartition("/")[2], self.path.startswith("/acme/tiny/")
            body = (checkpoint / name).read_bytes() if is_known else b""
            self.send_response(200 if is_known else 404)
            headers = (
                {"ETag": hashlib.sha1(body).hexdigest(), "X-Repo-Commit": "a" * 40}
                if is_known
                else {"X-Error-Code": "RepoNotFound"}
            )
            for key, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(key, value)
            self.end_headers()
            return body

        def do_GET(self):
            downloads.append(self.path)
            self.wfile.write(self.do_HEAD())

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        use_hub(monkeypatch, server.server_port)
        yield downloads
        server.shutdown()


@pytest.mark.parametrize("method", ["auto", "argmax", "confidence"])
def test_a_model_that_answers_off_the_scale_gives_no_score(checkpoint, method):
    score = LocalVerifier(checkpoint, scoring=Scoring(method=method)).judge(RUN)
    assert (score.value, score.cause, score.usage.requests) == (None, "off_scale", 1)


def test_many_starters_share_one_download_and_one_conversion(hub, cache):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(converted, ["acme/tiny"] * 4)) == set(models_in(cache))
    assert (len(models_in(cache)), len(hub)) == (1, 3)


def test_a_converted_model_needs_neither_the_hub_nor_the_download(hub):
    first = converted("acme/tiny")
    shutil.rmtree(constants.HF_HUB_CACHE)
    assert (converted("acme/tiny"), len(hub)) == (first, 3)


def test_an_interrupted_conversion_leaves_nothing(checkpoint, cache, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(shutil, "copyfile", interrupt)
    with pytest.raises(KeyboardInterrupt):
        converted(str(checkpoint))
    assert models_in(cache) == []


def test_a_changed_folder_is_converted_again(checkpoint):
    first = converted(str(checkpoint))
    with (checkpoint / "config.json").open("a") as file:
        file.write("\n")
    assert converted(str(checkpoint)) != first


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", '{"model_type": "llama"}', "not a Flan-T5 model"),
        ("config.json", "[]", "not a Flan-T5 model"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "header"),
        ("spiece.model", "junk", "spiece.model"),
    ],
)
def test_a_bad_folder_is_a_set_up_error(checkpoint, name, content, cause):
    (checkpoint / name).write_text(content)
    with pytest.raises(SetupError, match=cause):
        Verifier(f"local:{checkpoint}").score(RUN)


def test_a_damaged_cache_says_what_to_delete(checkpoint):
    folder = converted(str(checkpoint))
    (folder / "model.bin").write_bytes(b"")
    with pytest.raises(SetupError, match=f"delete {folder}"):
        Verifier(f"local:{checkpoint}").score(RUN)


@pytest.mark.parametrize("source", ["acme/misspelt", "./no/such/folder"])
def test_an_unknown_source_is_a_set_up_error(hub, source):
    with pytest.raises(SetupError, match="neither a folder nor a model"):
        LocalVerifier(source).score(RUN)


def test_an_unreachable_hub_is_an_outage(cache, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        use_hub(monkeypatch, deaf.getsockname()[1])
        score = LocalVerifier("acme/unreachable").score(RUN)
    assert (score.value, score.cause) == (None, "unavailable")
    assert "Could not download acme/unreachable" in score.detail
