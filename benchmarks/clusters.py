"""The cluster finder's time for each digit, on usual frames and on hard ones.

The times mean something only on an idle machine. Run: python benchmarks/clusters.py
"""

import argparse
import asyncio
import time

import numpy as np

from driftline import Engine
from driftline.tpc.simulation import simulate

LONGEST = {"readout": {"mode": "continuous", "time_bins": 1 << 18}}


def frames(multiplicity: float) -> dict[str, tuple[dict, dict]]:
    pbpb, rng = simulate("pbpb", table="digits", multiplicity=multiplicity), np.random.default_rng(1)
    frame, settings = pbpb.frame, pbpb.settings | {"outputs": ["clusters"]}
    count = len(frame["digits.row"])
    order = rng.permutation(count)
    zeros = {name: np.zeros_like(column) for name, column in frame.items()}
    one_row = frame | {name: zeros[name] for name in ("digits.sector", "digits.row")}
    one_row["digits.pad"] = rng.integers(66, size=count, dtype=np.uint16)
    any_time = {"digits.time": rng.integers(1 << 18, size=count, dtype=np.uint32)}
    return {
        "in order": (frame, settings),
        "shuffled": ({name: column[order] for name, column in frame.items()}, settings),
        "one spot": (zeros | {"digits.charge": frame["digits.charge"]}, settings),
        "one row": (one_row | any_time, settings | LONGEST),
        "sparse": (frame | any_time, settings | LONGEST),
        "10,000 events": (frame | {"digits.event": np.sort(rng.integers(10_000, size=count))}, settings),
    }


async def main(threads: int, multiplicity: float, repeats: int) -> None:
    async with Engine(threads=threads) as engine:
        for name, (frame, settings) in frames(multiplicity).items():
            runs, count = [], len(frame["digits.row"])
            for _ in range(1 + repeats):
                start = time.process_time()
                result = await engine.run(frame, settings)
                runs.append((result.timing.total_ms, time.process_time() - start, result.timing))
            wall_ms, cpu_seconds, timing = min(runs, key=lambda run: run[0])
            print(f"{name}: {count:,} digits, {len(result['clusters.pad']):,} clusters")
            print(f"  {wall_ms * 1e6 / count:.1f} ns a digit, and {cpu_seconds * 1e9 / count:.1f} ns of CPU")
            kernels = [kernel for step in timing.steps for kernel in step.kernels if kernel.ms > 0.02 * wall_ms]
            print("  " + ", ".join(f"{kernel.name} {kernel.ms * 1e6 / count:.1f}" for kernel in kernels))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--multiplicity", type=float, default=1900)
    parser.add_argument("--repeats", type=int, default=3)
    asyncio.run(main(**vars(parser.parse_args())))
