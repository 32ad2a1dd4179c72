"""Monitors: pure functions from a run's history to an alarm. Any function of that shape is one too."""

from midcourse.monitors.calibrated import Calibrated
from midcourse.monitors.history import Alarm, History
from midcourse.monitors.repetition import Repetition
from midcourse.monitors.trend import Collapse, Stall, voc

__all__ = ["Alarm", "Calibrated", "Collapse", "History", "Repetition", "Stall", "voc"]
