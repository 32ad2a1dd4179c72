import os

import pytest
from opentelemetry import metrics, trace
from opentelemetry.metrics import _internal as metrics_api
from opentelemetry.util._once import Once

from midcourse.telemetry import _faults, export_otlp, flush, spans
from midcourse.telemetry._logs import logs, logs_module
from tests.telemetry.receiver import Receiver


def each_provider(method):
    for provider in (trace.get_tracer_provider(), metrics.get_meter_provider(), logs.get_logger_provider()):
        getattr(provider, method, lambda: None)()


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """OpenTelemetry lets a process install its providers once, and has no public way to undo that."""
    for api, kind in (
        (trace, "TRACER"),
        (metrics_api, "METER"),
        (logs_module("opentelemetry.logs._internal"), "LOGGER"),
    ):
        monkeypatch.setattr(api, f"_{kind}_PROVIDER", None)
        monkeypatch.setattr(api, f"_{kind}_PROVIDER_SET_ONCE", Once())
    monkeypatch.setattr(metrics_api, "_PROXY_METER_PROVIDER", metrics_api._ProxyMeterProvider())
    monkeypatch.setattr(_faults, "_last_said", {})
    for name in [name for name in os.environ if name.startswith(("OTEL_", "LANGSMITH_", "LANGFUSE_", "PHOENIX_"))]:
        monkeypatch.delenv(name)


@pytest.fixture
def receiver(fresh_process):
    with Receiver() as server:
        yield server
        assert flush()
        spans.end_open_runs()
        each_provider("shutdown")
        server.shutdown()


@pytest.fixture
def exported(receiver, monkeypatch):
    """Turns export on. Calling it sends all that is pending, and gives the receiver."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    export_otlp()

    def collect():
        assert flush()
        each_provider("force_flush")
        return receiver

    return collect
