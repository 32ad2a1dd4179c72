"""Whether `midcourse serve` loses or mixes up replies under load: `python -m benchmarks.proxy`.

The proxy is a process of its own. The clients, the provider and the verifier's server are loopback stand-ins in this
one, so the times say nothing about any model.
"""

import argparse
import asyncio
import itertools
import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median, quantiles

import anthropic
import openai

from tests.proxy.command import serve
from tests.proxy.provider import Provider, Say, serving
from tests.standin import StandIn

MODES = {"observe": [], "steer": ["--steer"], "best-of-3": ["--best-of", "3"]}


async def ask_openai(client, task, stream):
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}
    step = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    raw = await client.chat.completions.with_raw_response.create(
        model=task, messages=[{"role": "user", "content": task}, *step], stream=stream
    )
    if not stream:
        return raw.parse().choices[0].message.content, raw.headers
    return "".join([each.delta.content or "" async for chunk in raw.parse() for each in chunk.choices]), raw.headers


async def ask_anthropic(client, task, stream):
    messages = [
        {"role": "user", "content": task},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "read", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "ok"}]},
    ]
    if not stream:
        raw = await client.messages.with_raw_response.create(model=task, max_tokens=99, messages=messages)
        return (await raw.parse()).content[0].text, raw.headers
    async with client.messages.stream(model=task, max_tokens=99, messages=messages) as events:
        return await events.get_final_text(), events.response.headers


async def load(url, clients, seconds):
    """Each client sends a new request as soon as it has checked that the last reply was its own, and whole."""
    counts, waits = Counter(sent=0, right=0, scored=0), []
    options = {"api_key": "key", "max_retries": 0, "timeout": 120}

    async def work(number, ask, client, deadline):
        async with client:
            while (began := time.monotonic()) < deadline:
                counts["sent"] += 1
                task = f"task-{counts['sent']}"
                try:
                    text, headers = await ask(client, task, stream=number % 4 < 2)
                except Exception as error:
                    counts[type(error).__name__] += 1
                    continue
                waits.append(time.monotonic() - began)
                counts["right"] += text.startswith(f"Answer to {task}, ") and text.endswith(" The end.")
                counts["scored"] += "midcourse-score" in headers

    workers = [
        (ask_openai, openai.AsyncOpenAI(base_url=f"{url}/v1", **options))
        if number % 2
        else (ask_anthropic, anthropic.AsyncAnthropic(base_url=url, **options))
        for number in range(clients)
    ]
    deadline = time.monotonic() + seconds
    await asyncio.gather(*(work(number, *worker, deadline) for number, worker in enumerate(workers)))
    times = {"median_ms": median(waits), "p99_ms": quantiles(waits, n=100)[-1]} if len(waits) > 1 else {}
    return {**counts, "lost": counts["sent"] - counts["right"], **{key: round(1e3 * s) for key, s in times.items()}}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES))
    arguments = parser.parse_args()

    provider, samples, lost = Provider(), itertools.count(), 0
    provider.script = lambda seen: Say(f"Answer to {seen.body['model']}, sample {next(samples)}. The end.")
    with serving(provider.app) as upstream, StandIn() as judge, tempfile.TemporaryDirectory() as folder:
        flags = ["--upstream", upstream, "--verifier", "openai:judge", "--base-url", judge.url]
        for mode in arguments.modes:
            with serve([*flags, *MODES[mode]], Path(folder, "log"), OPENAI_API_KEY="key") as url:
                result = asyncio.run(load(url, arguments.clients, arguments.seconds))
            print(mode, json.dumps(result), flush=True)
            lost += result["lost"]
    sys.exit(1 if lost else 0)


if __name__ == "__main__":
    main()
