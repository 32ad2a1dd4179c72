"""OpenTelemetry made its logs modules public in 1.46, and LangGraph's server still pins an earlier release."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

_PREFIX = "" if find_spec("opentelemetry.logs") else "_"


def logs_module(name: str) -> Any:
    """Import a module of the logs signal by its name since 1.46."""
    return import_module(name.replace(".log", f".{_PREFIX}log"))


logs = logs_module("opentelemetry.logs")
