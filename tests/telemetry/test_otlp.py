import os
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from midcourse import SetupError
from midcourse.telemetry import export_otlp
from midcourse.testing import ScriptedVerifier
from tests.agents import TASK, agent
from tests.telemetry.conftest import each_provider

EXITS_ABRUPTLY = """
import threading, time
from midcourse import Trajectory
from midcourse.graphs import Watch
from midcourse.telemetry import dispatch, export_otlp
from midcourse.testing import ScriptedVerifier

def slow(event):
    time.sleep(0.05)
    print(event.decision.step)

dispatch._EXIT_SECONDS = 2
export_otlp()
watch = Watch(ScriptedVerifier(), observers=[lambda event: threading.Event().wait(), slow])
for count in (1, 2, 3):
    watch.step(Trajectory.from_steps("task", [(f"try {number}", "no") for number in range(count)]))
"""


def export(monkeypatch, receiver, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value.format(url=receiver.url))
    export_otlp()


def paths_used(receiver):
    agent(["1969"], ScriptedVerifier()).invoke(TASK)
    each_provider("force_flush")
    return {request.path for request in receiver.requests}


@pytest.mark.parametrize(
    ("variables", "paths"),
    [
        ({"EXPORTER_OTLP_ENDPOINT": "{url}"}, {"/v1/traces", "/v1/metrics", "/v1/logs"}),
        ({"EXPORTER_OTLP_ENDPOINT": "{url}", "LOGS_EXPORTER": "none"}, {"/v1/traces", "/v1/metrics"}),
        ({"EXPORTER_OTLP_ENDPOINT": "{url}", "SDK_DISABLED": "true"}, set()),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "{url}/spans"}, {"/spans"}),
    ],
)
def test_the_standard_variables_choose_the_signals(monkeypatch, receiver, variables, paths):
    export(monkeypatch, receiver, **variables)
    assert paths_used(receiver) == paths


def test_headers_and_service_name_are_sent_and_a_second_call_adds_nothing(monkeypatch, receiver, caplog):
    variables = {"EXPORTER_OTLP_HEADERS": "x-team=red", "SERVICE_NAME": "archivist"}
    export(monkeypatch, receiver, EXPORTER_OTLP_ENDPOINT="{url}", **variables)
    export_otlp()

    paths_used(receiver)
    assert (len(receiver.spans()), caplog.text) == (2, "")
    assert all(each.headers["x-team"] == "red" and b"archivist" in each.body for each in receiver.requests)


def test_the_applications_provider_is_left_alone(monkeypatch, receiver):
    trace.set_tracer_provider(own := TracerProvider())
    export(monkeypatch, receiver, EXPORTER_OTLP_ENDPOINT="{url}")

    assert trace.get_tracer_provider() is own
    assert paths_used(receiver) == {"/v1/metrics", "/v1/logs"}


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({}, "Set OTEL_EXPORTER_OTLP_ENDPOINT"),
        ({"EXPORTER_OTLP_ENDPOINT": "no-scheme"}, "must begin with http"),
        ({"EXPORTER_OTLP_ENDPOINT": "{url}", "EXPORTER_OTLP_PROTOCOL": "grpc"}, "For grpc"),
    ],
)
def test_a_mistake_is_named(monkeypatch, receiver, variables, message):
    with pytest.raises(SetupError, match=message):
        export(monkeypatch, receiver, **variables)


def test_a_missing_extra_is_named(monkeypatch, receiver):
    monkeypatch.setitem(sys.modules, "opentelemetry.exporter.otlp.proto.http.trace_exporter", None)
    with pytest.raises(SetupError, match=r"midcourse\[otlp\]"):
        export(monkeypatch, receiver, EXPORTER_OTLP_ENDPOINT="{url}")


def test_the_exit_delivers_what_is_pending_and_gives_up_on_a_hung_observer(receiver):
    environment = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
    ended = subprocess.run(
        [sys.executable, "-c", EXITS_ABRUPTLY], env=environment, capture_output=True, text=True, timeout=120, check=True
    )

    assert ended.stdout.split() == ["1", "2", "3"]
    assert "some events are lost" in ended.stderr
    assert sorted(span.name for span in receiver.spans()) == [
        "midcourse.run unfinished",
        *["midcourse.step continue"] * 3,
    ]
