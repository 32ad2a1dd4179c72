"""Fit a policy to labelled runs, and measure what a policy would have done to them."""

from importlib.util import find_spec

from midcourse.errors import SetupError

if not all(map(find_spec, ("numpy", "scipy", "sklearn"))):
    raise SetupError("Calibration needs the extra `midcourse[calibrate]`.")

from midcourse.calibration._calibrate import calibrate
from midcourse.calibration._evaluate import Evaluation, evaluate

__all__ = ["Evaluation", "calibrate", "evaluate"]
