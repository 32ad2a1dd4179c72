"""OTLP export, for the commands and for applications that have no OpenTelemetry set-up of their own."""

import os

from opentelemetry import metrics, trace

from midcourse.errors import SetupError
from midcourse.telemetry._logs import logs, logs_module

_PREFIX = "OTEL_EXPORTER_OTLP"


def export_otlp() -> None:
    """Export traces, metrics and events over OTLP/HTTP, as the standard `OTEL_*` variables say.

    A signal is exported if it has an endpoint and its `OTEL_*_EXPORTER` is not "none". A provider that the
    application has installed is left alone, so a second call changes nothing. What is pending is sent at exit.

    Raises:
        SetupError: No endpoint is set, another protocol is asked for, or `midcourse[otlp]` is not installed.
    """
    addressed = [signal for signal in ("TRACES", "METRICS", "LOGS") if _setting(signal, "ENDPOINT")]
    if not addressed:
        raise SetupError(f"Set {_PREFIX}_ENDPOINT, or {_PREFIX}_TRACES_ENDPOINT for traces alone, to export to.")
    wanted = [signal for signal in addressed if os.getenv(f"OTEL_{signal}_EXPORTER", "").strip().lower() != "none"]
    for signal in wanted:
        if not _setting(signal, "ENDPOINT").startswith(("http://", "https://")):
            raise SetupError(f"The OTLP endpoint for {signal.lower()} must begin with http:// or https://.")
        if (protocol := _setting(signal, "PROTOCOL")) not in ("", "http/protobuf"):
            raise SetupError(f"midcourse exports OTLP as http/protobuf. For {protocol}, install your own provider.")
    try:
        _install(wanted)
    except ImportError as error:
        raise SetupError("OTLP export needs the extra `midcourse[otlp]`.") from error


def _setting(signal: str, name: str) -> str:
    return (os.getenv(f"{_PREFIX}_{signal}_{name}") or os.getenv(f"{_PREFIX}_{name}", "")).strip()


def _install(signals: list[str]) -> None:
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if "TRACES" in signals and _is_placeholder(trace.get_tracer_provider()):
        tracers = TracerProvider()
        tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(tracers)
    if "METRICS" in signals and _is_placeholder(metrics.get_meter_provider()):
        metrics.set_meter_provider(MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())]))
    if "LOGS" in signals and _is_placeholder(logs.get_logger_provider()):
        exporter = logs_module("opentelemetry.exporter.otlp.proto.http.log_exporter").OTLPLogExporter()
        loggers = logs_module("opentelemetry.sdk.logs").LoggerProvider()
        loggers.add_log_record_processor(logs_module("opentelemetry.sdk.logs.export").BatchLogRecordProcessor(exporter))
        logs.set_logger_provider(loggers)


def _is_placeholder(provider: object) -> bool:
    """By name, because the API does not export the placeholders for metrics and logs."""
    return type(provider).__name__ in ("ProxyTracerProvider", "_ProxyMeterProvider", "ProxyLoggerProvider")
