"""Print what it costs to watch every step, beside llm-verifier. The exit status is 1 if a target is missed."""

import argparse
import sys
from functools import partial
from importlib.metadata import version

from benchmarks.cost.rig import TOOLS, Server

MEASURES = ("bill", "growth", "overflow", "wall", "cpu", "memory", "real")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cost", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, help="the measures to take (default: all)")
    parser.add_argument("--server", metavar="URL", help="an idle llama.cpp server's base URL, for 'real'")
    args = parser.parse_args()
    if "real" in (args.only or ()) and not args.server:
        parser.error("'real' needs --server.")
    if not TOOLS.is_dir():
        parser.error(f"The meter and the recorded runs are missing: {TOOLS}")
    try:
        from benchmarks.cost import bills, resources
    except ModuleNotFoundError as error:
        parser.error(f"{error}. `make bench` sets it up.")
    real = partial(resources.real, Server(args.server)) if args.server else tuple
    takers = (bills.bill, bills.growth, bills.overflow, resources.wall, resources.cpu, resources.memory, real)
    measures = dict(zip(MEASURES, takers, strict=True))

    print(_line("Measure", f"llm-verifier {version('llm-verifier')}", "midcourse", "Target"))
    missed = 0
    for name in args.only or MEASURES:
        for row in measures[name]():
            print(_line(row.measure, row.peer, row.ours, row.target + ("" if row.met else "  MISSED")), flush=True)
            missed += not row.met
    return 1 if missed else 0


def _line(measure: str, peer: str, ours: str, target: str) -> str:
    return f"{measure:<46}{peer:>18}{ours:>25}   {target}".rstrip()


if __name__ == "__main__":
    sys.exit(main())
