"""Best of N: comparing two candidates, and picking the best of many."""

from midcourse.selection.results import Comparison, Selection

__all__ = ["Comparison", "Selection"]
