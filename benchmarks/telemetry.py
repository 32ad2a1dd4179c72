"""The CPU time that reporting one step costs the agent's thread: `python -m benchmarks.telemetry`."""

import statistics
import time
from dataclasses import replace

from opentelemetry import logs, metrics, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from rich.console import Console
from rich.table import Table

from midcourse import Decision, Event, Score, Trajectory, Usage
from midcourse.ledger import Ledger
from midcourse.records import Reading
from midcourse.telemetry import flush
from midcourse.telemetry.reporter import Reporter

STEPS = (10, 1_000)
REPEATS = 2_000


def event_at(step):
    readings = tuple(Reading(number, number * 0.618 % 1) for number in range(1, step + 1))
    score = Score(readings[-1].value, method="logprobs", mass=0.99, usage=Usage(1, 2_000, 1_800, 1))
    return Event(
        "step", replace(Ledger.start(), scores=readings), Trajectory("task"), Decision(step, "continue"), score
    )


def median_cost(reporter, event):
    costs = []
    for _ in range(REPEATS):
        began = time.thread_time_ns()
        with reporter.reporting("step") as report:
            report(event)
        costs.append(time.thread_time_ns() - began)
        flush()  # As between real steps, an observer is idle when the next event comes.
    return f"{statistics.median(costs) / 1000:,.0f} µs"


def install_providers():
    tracers, loggers = TracerProvider(), LoggerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(InMemorySpanExporter()))
    loggers.add_log_record_processor(SimpleLogRecordProcessor(InMemoryLogRecordExporter()))
    trace.set_tracer_provider(tracers)
    logs.set_logger_provider(loggers)
    metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))


def main():
    table = Table("Set-up", *(f"At step {step:,}" for step in STEPS))

    def add_row(name, reporter):
        table.add_row(name, *(median_cost(reporter, event_at(step)) for step in STEPS))

    add_row("No provider", Reporter())
    add_row("No provider, one observer", Reporter([lambda event: None]))
    install_providers()
    add_row("Spans, metrics and events, kept in memory", Reporter())
    Console().print(table)


if __name__ == "__main__":
    main()
