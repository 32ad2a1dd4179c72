"""Print how often best of N finds the best, and what it costs. Costs read midcourse / llm-verifier."""

import argparse
from importlib import import_module

from benchmarks.cost.rig import TOOLS

PARTS = ("simulation", "bills")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.selection", description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="the part to run (default: both)")
    only = parser.parse_args().only
    if only != "simulation" and not TOOLS.is_dir():
        parser.error(f"The meter and the recorded runs are missing: {TOOLS}. `--only simulation` needs neither.")
    try:
        parts = [import_module(f"benchmarks.selection.{name}") for name in ([only] if only else PARTS)]
    except ModuleNotFoundError as error:
        parser.error(f"{error}. `make bench BENCH=selection` sets it up.")
    for part in parts:
        for number, row in enumerate(part.table()):
            print(f"| {' | '.join(row)} |" + ("" if number else "\n" + "|---" * len(row) + "|"), flush=True)
        print()


if __name__ == "__main__":
    main()
