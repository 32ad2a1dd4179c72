"""`midcourse serve`."""

import logging
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated, Any

import typer

from midcourse.cli._shared import BaseUrlOption, VerifierOption, export_if_asked
from midcourse.errors import SetupError
from midcourse.policy import Policy
from midcourse.verifiers import Verifier

# Longer than clients and load balancers keep an idle connection, so that they never reuse one as it closes.
_KEEP_ALIVE_SECONDS = 75


def serve(
    upstream: Annotated[str, typer.Option(help="The provider's base URL, such as https://api.openai.com/v1.")],
    verifier: VerifierOption,
    base_url: BaseUrlOption = None,
    policy: Annotated[Path | None, typer.Option(help="A policy file.")] = None,
    steer: Annotated[bool, typer.Option("--steer", help="Apply retries, halts and rejections.")] = False,
    best_of: Annotated[int, typer.Option(min=1, max=32, help="Sample this many replies, and return the best.")] = 1,
    host: Annotated[str, typer.Option(help="Any but loopback needs MIDCOURSE_PROXY_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8400,
    max_body_mb: Annotated[int, typer.Option(min=1, help="Larger requests are refused.")] = 32,
) -> None:
    """Score any OpenAI or Anthropic client's runs, as a proxy in front of its provider."""
    try:
        import uvicorn

        from midcourse.proxy.access import KEY_VARIABLE, TOKEN_VARIABLE, Access
        from midcourse.proxy.app import Proxy
        from midcourse.proxy.supervision import Supervisors
        from midcourse.proxy.upstream import Upstream
    except ImportError as error:
        raise SetupError("The proxy needs the extra `midcourse[proxy]`.") from error

    access = Access(os.getenv(TOKEN_VARIABLE, "").strip(), os.getenv(KEY_VARIABLE, "").strip())
    access.check_bind(host)
    provider, rules = Upstream(upstream), Policy.load(policy) if policy else Policy()
    supervisors = Supervisors.build(Verifier(verifier, base_url=base_url), rules, steer=steer)
    export_if_asked()
    _start_logging()
    # uvicorn raises the signal again once it has drained. Dying of it would lose the spans that are sent at exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    uvicorn.run(
        Proxy(provider, supervisors, access, best_of, max_body_mb * 1_000_000).app(),
        host=host,
        port=port,
        workers=1,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        log_config=None,
        access_log=False,  # It would show query strings, where some clients put keys.
    )


class _DiscreetFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:  # noqa: N802
        """Where it happened and its type. Its text may quote a prompt or a key."""
        kind, _, frames = ei
        return "".join(traceback.format_tb(frames)) + getattr(kind, "__name__", "")


def _start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_DiscreetFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    # The verifier's other warnings quote its server, which may quote the prompt. Each request's line has the cause.
    logging.getLogger("midcourse").addFilter(lambda record: bool(record.exc_info))
    for name in ("midcourse.proxy", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
