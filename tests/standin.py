"""A loopback server that speaks OpenAI's chat and Anthropic's messages from a script. It is no verifier.

    with StandIn() as server:                        # a good score for every prompt
        Verifier("openai:m", base_url=server.url)    # server.root for "anthropic:m"

`StandIn(first, second, ...)` gives those replies in order, and the last one repeats. A reply is a `Say`, a `Fail`,
`HANG`, a letter, a dict of alternatives, or a function from the `Request` to any of these.
"""

import json
import math
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG = object()
_TEMPLATE = re.compile(r"^<(\w+)>[A-Z]+</\1>$", re.MULTILINE)
_TOKEN = re.compile(r" ?\w+|\s|.", re.DOTALL)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        contents = [self.body.get("system", ""), *(each.get("content") or "" for each in self.body["messages"])]
        return "\n".join(c if isinstance(c, str) else "".join(p.get("text", "") for p in c) for c in contents)

    @property
    def tags(self):
        """The templates to fill: none mid-run, "score" at the gate, "first" and "second" in a comparison."""
        return _TEMPLATE.findall(self.prompt)


class Say:
    """A reply made of pieces: text, or a dict from alternative to probability whose first key is what was sampled."""

    def __init__(self, *pieces, finish="stop", logprobs=True, usage=True):
        self.finish, self.logprobs, self.usage = finish, logprobs, usage
        self.tokens = [
            token
            for piece in pieces
            for token in ([piece] if isinstance(piece, dict) else [{text: 1} for text in _TOKEN.findall(piece)])
        ]
        self.text = "".join(next(iter(token)) for token in self.tokens)

    def for_openai(self, request):
        wanted = self.logprobs and request.body.get("logprobs")
        content = [_position(token, request.body.get("top_logprobs", 0)) for token in self.tokens]
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": self.text},
            "logprobs": {"content": content} if wanted else None,
            "finish_reason": self.finish,
        }
        sent, written = len(request.prompt) // 4, len(self.tokens)
        usage = {"prompt_tokens": sent, "completion_tokens": written, "total_tokens": sent + written}
        head = {"id": "stand-in", "object": "chat.completion", "created": 0, "model": request.body["model"]}
        return {**head, "choices": [choice], "usage": usage if self.usage else None}

    def for_anthropic(self, request):
        return {
            **{"id": "stand-in", "type": "message", "role": "assistant", "model": request.body["model"]},
            "content": [{"type": "text", "text": self.text}],
            "stop_reason": {"stop": "end_turn", "length": "max_tokens"}.get(self.finish, self.finish),
            "usage": {"input_tokens": len(request.prompt) // 4, "output_tokens": len(self.tokens)},
        }


@dataclass
class Raw:
    """Exactly this body: JSON, or bytes."""

    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


def Fail(status, message="Something went wrong.", *, retry_after=0.001, **fields):  # noqa: N802
    """An error in the shape that both providers use. The SDKs retry it at once, unless `retry_after` says otherwise."""
    return Raw({"error": {"message": message, **fields}}, status, {"retry-after": str(retry_after)})


def answer(request, *verdicts, finding="The results bear the answer out.", **options):
    """Answer in the form that the prompt asks for: a verdict for each of its templates, or a bare one."""
    if not request.tags:
        return Say(verdicts[0], **options)
    pieces = [finding]
    for tag, verdict in zip(request.tags, verdicts * len(request.tags), strict=False):
        pieces += [f"\n<{tag}>", verdict, f"</{tag}>"]
    return Say(*pieces, **options)


def good(request):
    question = request.prompt.rpartition("[question]")[2]
    if "Give no score" in question:
        return Say("The results bear the answer out.")
    return answer(request, "PASS" if "KILL" in question else "90" if "0 to 100" in question else {"S": 0.7, "R": 0.3})


class StandIn(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.requests = []
        self.closing = threading.Event()
        self._lock = threading.Lock()
        self.script(*replies)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def script(self, *replies):
        self._replies = list(replies or [good])

    def handle_error(self, request, client_address):
        with suppress(ConnectionError):  # A client that has given up.
            raise

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        while callable(reply):
            reply = reply(request)
        if reply is HANG:
            self.closing.wait()
            return Fail(503)
        if isinstance(reply, str | dict):
            reply = answer(request, reply)
        if isinstance(reply, Say):
            return Raw(reply.for_anthropic(request) if "/messages" in request.path else reply.for_openai(request))
        return reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = self.server.reply_to(Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def _position(token, limit):
    entries = [{"token": text, "logprob": math.log(p) if p else -9999.0, "bytes": None} for text, p in token.items()]
    return {**entries[0], "top_logprobs": sorted(entries, key=lambda entry: -entry["logprob"])[:limit]}
