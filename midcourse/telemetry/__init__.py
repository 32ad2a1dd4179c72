"""Spans, metrics and observers."""

from midcourse.telemetry.dispatch import flush
from midcourse.telemetry.otlp import export_otlp

__all__ = ["export_otlp", "flush"]
