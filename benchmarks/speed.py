"""Time the same work in minimtvc and in PyTorch, taking turns in separate processes. Linux only.

python benchmarks/speed.py DATA [--device gpu] [--size paper] [--work captioning]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
from measuring import CHECKED, SIDES, measure, product_rate
from workloads import PRESETS, WORKS, Workload, real_workload

# Float32 sums in another order; TF32 keeps only 10 bits of each factor.
AGREEMENT = {"cpu": 1e-4, "gpu": 2e-3}
HEADINGS = (
    "Size | Work | minimtvc, ms | PyTorch, ms | Ratio | Share of peak rate | Peak MB | PyTorch's"
)


def compare(workload: Workload, device: str, rounds: int, rate: float) -> str:
    turns = {side: [measure(side, workload, device)] for side in SIDES}
    peer = min(SIDES[1:], key=lambda side: median(turns[side][0].seconds))
    for _ in range(rounds - 1):
        for side in ("minimtvc", peer):
            turns[side].append(measure(side, workload, device))
    ours, theirs = turns["minimtvc"][0].results, turns["packed"][0].results
    if not np.allclose(ours, theirs, rtol=AGREEMENT[device], atol=0):
        raise SystemExit(f"{workload.work}: the two sides disagree, {ours} against {theirs}.")

    seconds = {side: median(s for turn in turns[side] for s in turn.seconds) for side in SIDES}
    megabytes = {side: max(turn.peak_bytes for turn in turns[side]) / 1e6 for side in SIDES}
    our_time = seconds["minimtvc"]
    return (
        f"{1e3 * our_time:,.1f} | {1e3 * seconds[peer]:,.1f} ({peer}) | "
        f"{seconds[peer] / our_time:.2f} | "
        f"{workload.product_flops() / our_time / rate:.0%} | "
        f"{megabytes['minimtvc']:,.0f} | {megabytes[peer]:,.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds msvd-subset, ucf101-subset and snli-subset")
    parser.add_argument("--device", choices=AGREEMENT, default="cpu")
    parser.add_argument("--speed", choices=("fast", "plain", "replay"), default="fast")
    parser.add_argument("--size", choices=PRESETS, nargs="+", default=PRESETS)
    parser.add_argument("--work", choices=WORKS, nargs="+", default=WORKS)
    parser.add_argument("--rounds", type=int, default=2, help="turns that each side takes")
    parser.add_argument("--batches", type=int, default=5, help="timed in each turn")
    options = parser.parse_args()

    rate = product_rate(options.device)
    print(f"Peak rate: {rate / 1e9:,.0f} GFLOP/s\n\n| {HEADINGS} |\n{'|---' * 8}|")
    for size in options.size:
        for work in options.work:
            workload = real_workload(options.data, size, work, CHECKED + options.batches)
            row = compare(
                replace(workload, speed=options.speed), options.device, options.rounds, rate
            )
            print(f"| {size} | {work} | {row} |", flush=True)


if __name__ == "__main__":
    main()
