"""Spans, metrics and observers."""

from midcourse.telemetry.dispatch import flush
from midcourse.telemetry.otlp import export_otlp
from midcourse.telemetry.vendors import LangfuseObserver, LangSmithObserver, PhoenixObserver

__all__ = ["LangSmithObserver", "LangfuseObserver", "PhoenixObserver", "export_otlp", "flush"]
