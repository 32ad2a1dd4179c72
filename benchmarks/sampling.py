"""On a real server: how the sampled estimate nears the logprob value as K grows, and an overflow of its context.

python -m benchmarks.sampling --base-url http://127.0.0.1:8080/v1
"""

import argparse
import math
from statistics import fmean

from midcourse import Scoring, Trajectory, Verifier

RUN = Trajectory.from_steps("Make the tests pass.", [("pytest", "3 passed")])
# llama.cpp cuts off unlikely tokens before it samples, but reports logprobs from before the cut.
WHOLE_DISTRIBUTION = {"top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 3}
GREEDY = {"top_k": 1}
TIMEOUT = 900


def convergence(model: str, base_url: str, draws: int) -> None:
    exact = Verifier(model, base_url=base_url, timeout=TIMEOUT, extra_body=GREEDY).score(RUN)
    if exact.method != "logprobs":
        raise SystemExit(f"The server gave no logprob value: {exact}")
    once = Scoring(method="sampling", repeats=1)
    sampler = Verifier(model, base_url=base_url, timeout=TIMEOUT, scoring=once, extra_body=WHOLE_DISTRIBUTION)
    values, asked = [], 0
    while len(values) < draws and asked < 10 * draws:
        asked += 1
        if (value := sampler.score(RUN).value) is not None:
            values.append(value)
    print(f"Logprob value {exact.value:.3f}, with mass {exact.mass:.2f}.")
    print(f"{len(values)} of {asked} samples were on the scale, and their mean is {fmean(values):.3f}.")
    print("   K  groups  RMS distance from the logprob value")
    for k in (k for k in (1, 4, 16, 64) if k <= len(values)):
        means = [fmean(values[start : start + k]) for start in range(0, len(values) - k + 1, k)]
        print(f"{k:4} {len(means):7}  {math.sqrt(fmean((mean - exact.value) ** 2 for mean in means)):.3f}")


def overflow(model: str, base_url: str) -> None:
    verifier = Verifier(model, base_url=base_url, timeout=TIMEOUT, extra_body=GREEDY)
    steps = [(f"seq {step}000 {step}150", " ".join(f"{step}{n:03}" for n in range(151))) for step in range(1, 42)]
    for count in (40, 41):
        score = verifier.score(Trajectory.from_steps("Print the numbers up to 50,000.", steps[:count]))
        outcome = score.cause or f"{score.value:.3f}"
        print(f"Step {count}: score {outcome}, {score.usage.requests} requests, {score.usage.input_tokens:,} tokens.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--model", default="openai:model")
    parser.add_argument("--draws", type=int, default=128)
    arguments = parser.parse_args()
    convergence(arguments.model, arguments.base_url, arguments.draws)
    overflow(arguments.model, arguments.base_url)
