"""python -m benchmarks.calibration [--scores FOLDER] [--only savings|promise] [--no-peer] [--seed N]"""

import argparse
import sys
from pathlib import Path

from benchmarks.calibration import promise, savings

parser = argparse.ArgumentParser(description="Measure calibration. Exits with 1 if a target is missed.")
parser.add_argument("--scores", type=Path, default=Path(__file__).parents[3] / "shared/data/scores")
parser.add_argument("--only", choices=["savings", "promise"])
parser.add_argument("--no-peer", action="store_true", help="leave out e-valuator")
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()

met = []
if options.only != "promise":
    met.append(savings.report(options.scores, options.seed, with_peer=not options.no_peer))
if options.only != "savings":
    met.append(promise.report(options.seed))
sys.exit(not all(met))
