"""Spans, metrics and observers."""
