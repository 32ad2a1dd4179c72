"""Fit a policy to labelled runs, and measure what a policy would have done to them."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from midcourse.errors import SetupError

__all__ = ["Evaluation", "calibrate", "evaluate"]


def _require_extra() -> None:
    if not all(map(find_spec, ("numpy", "scipy", "sklearn"))):
        raise SetupError("Calibration needs the extra `midcourse[calibrate]`.")


if TYPE_CHECKING:
    from midcourse.calibration._calibrate import calibrate
    from midcourse.calibration._evaluate import Evaluation, evaluate
else:

    def __getattr__(name):
        """Loaded on first use, so that the report can import `_replay` without the extra."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        _require_extra()
        from midcourse.calibration import _calibrate, _evaluate

        return getattr(_calibrate if name == "calibrate" else _evaluate, name)
