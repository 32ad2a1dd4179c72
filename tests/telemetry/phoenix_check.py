"""`make phoenix`: the demo's runs, sent to a real Phoenix and read back from it.

Phoenix's gRPC port binds every interface, so the check runs itself again in a network namespace with only loopback.
"""

import argparse
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
from openinference.instrumentation.langchain import LangChainInstrumentor
from phoenix.client import Client
from playwright.sync_api import sync_playwright
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from midcourse import Trajectory, Verifier
from midcourse.cli.demo import run_demo
from midcourse.telemetry import PhoenixObserver, export_otlp, flush

URL = "http://127.0.0.1:6006"
PROJECT = "default"
OFFLINE_PHOENIX = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_PORT": "6006",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
}

patiently = retry(
    retry=retry_if_exception_type((AssertionError, httpx.HTTPError)),
    stop=stop_after_delay(180),
    wait=wait_fixed(2),
    reraise=True,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("phoenix", type=Path, help="the `phoenix` program, in an environment of its own")
    parser.add_argument("--screenshot", type=Path, help="save Chromium's view of the halted run here")
    arguments = parser.parse_args()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        Verifier("local").score(Trajectory("Fetch the model while there is a network."))
        command = ["unshare", "--net", "--map-root-user", *sys.orig_argv]
        sys.exit(subprocess.run(command, env={**os.environ, "HF_HUB_OFFLINE": "1"}).returncode)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with serving(arguments.phoenix) as client:
        os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{URL}/v1/traces"
        export_otlp()
        LangChainInstrumentor().instrument()
        records = run_demo(observers=[PhoenixObserver(client)])
        assert flush(60)
        for record in records:
            check_run(client, record)
        look_at_halted_run(client, arguments.screenshot)


@contextmanager
def serving(program):
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        environment = {"PATH": os.environ["PATH"], "PHOENIX_WORKING_DIR": folder, **OFFLINE_PHOENIX}
        server = subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log)
        try:
            patiently(lambda: httpx.get(f"{URL}/healthz").raise_for_status())()
            yield Client(base_url=URL)
        except Exception:
            print(f"The end of Phoenix's log:\n{Path(log.name).read_text()[-2000:]}", file=sys.stderr)
            raise
        finally:
            server.kill()
            server.wait()


def spans_where(client, name, value):
    return client.spans.get_spans(project_identifier=PROJECT, attributes={name: value}, limit=1000)


@patiently
def check_run(client, record):
    ours = spans_where(client, "midcourse.run_id", record["run_id"])
    assert len(ours) == len(record["scores"]) + 1, "a span is missing"
    *scored, run = sorted(ours, key=lambda span: span["end_time"])
    assert run["attributes"]["midcourse.status"] == record["status"]
    assert [span["span_kind"] for span in scored] == [
        "GUARDRAIL" if score.get("final") else "EVALUATOR" for score in record["scores"]
    ]

    trace_id = run["context"]["trace_id"]
    whole = client.spans.get_spans(project_identifier=PROJECT, trace_ids=[trace_id], limit=1000)
    agents = {span["context"]["span_id"] for span in whole if "midcourse.stage" not in span["attributes"]}
    assert {span["parent_id"] for span in ours} <= agents, "a span is outside the agent's trace"

    notes = client.spans.get_span_annotations(spans=scored, project_identifier=PROJECT)
    scores = {note["span_id"]: note["result"]["score"] for note in notes}
    assert [scores.get(span["context"]["span_id"]) for span in scored] == [each["value"] for each in record["scores"]]
    verdicts = httpx.get(f"{URL}/v1/projects/{PROJECT}/trace_annotations", params={"trace_ids": trace_id})
    assert [note["result"]["label"] for note in verdicts.raise_for_status().json()["data"]] == [record["status"]]
    print(f"Phoenix holds the {record['status']} run: {len(notes)} scores as annotations, in {len(whole)} spans.")


def look_at_halted_run(client, screenshot):
    [run] = spans_where(client, "midcourse.status", "halted")
    [halt] = spans_where(client, "midcourse.decision", "halt")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(120_000)
        page.goto(f"{URL}/redirects/spans/{halt['context']['span_id']}")
        for text in (run["name"], "midcourse.verdict", halt["attributes"]["output.value"]):
            page.get_by_text(text).filter(visible=True).first.wait_for()
        print("Chromium shows the halted run, with its verdict and the reason.")
        if screenshot:
            page.get_by_placeholder("Search trace").fill("midcourse.")
            page.wait_for_timeout(10_000)  # The tree and the side panels fill in by themselves.
            page.get_by_text(run["name"]).first.scroll_into_view_if_needed()
            page.screenshot(path=screenshot, clip={"x": 321, "y": 47, "width": 959, "height": 753})


if __name__ == "__main__":
    main()
