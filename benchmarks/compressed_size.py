"""Bits a cluster, and the time of encoding and decoding beside that of tracking.

The times mean something only on an idle machine. Run: python benchmarks/compressed_size.py [FOLDER ...]
"""

import argparse
import asyncio
import json
from pathlib import Path

import numpy as np

from driftline import Engine, Result
from driftline.tpc.simulation import simulate

ROUNDINGS = {"default": {}, "O2's rounding": {"charge_bits": 4, "width_bits": 3}}
MAX_BITS = 24.2
NOT_TRACKING = ("upload", "compress", "decompress", "output")
SORTED_BY = ("event", "sector", "row", "time", "pad", "qtot", "qmax", "sigma_pad", "sigma_time", "flags")


def least_ms(results: list[Result], is_counted) -> float:
    return min(sum(step.ms for step in result.timing.steps if is_counted(step.name)) for result in results)


def at_stream_precision(frame: dict) -> dict:
    steps = {"pad": 64, "time": 64, "sigma_pad": 32, "sigma_time": 32, "qmax": 1, "qtot": 1}
    return frame | {f"clusters.{name}": np.round(frame[f"clusters.{name}"] * n) / n for name, n in steps.items()}


def is_unchanged(frame: dict, decoded: Result) -> bool:
    order = np.lexsort([frame[f"clusters.{name}"] for name in reversed(SORTED_BY) if f"clusters.{name}" in frame])
    return all(np.array_equal(frame[name][order], decoded[name]) for name in frame)


async def measure(engine: Engine, frame: dict, settings: dict, repeats: int) -> None:
    count = len(frame["clusters.pad"])
    for name, rounding in ROUNDINGS.items():
        asked = settings | {"outputs": ["compressed"], "compression": rounding}
        encoded = [await engine.run(frame, asked) for _ in range(repeats)]
        stream = {"compressed.bytes": encoded[0]["compressed.bytes"]}
        decoded = [await engine.run(stream, settings | {"outputs": ["clusters"]}) for _ in range(repeats)]
        times = {
            "tracking": least_ms(encoded, lambda step: step not in NOT_TRACKING),
            "encoding": least_ms(encoded, "compress".__eq__),
            "decoding": least_ms(decoded, "decompress".__eq__),
        }
        spent = ", ".join(f"{job} {1e6 * ms / count:.0f} ns" for job, ms in times.items())
        print(f"  {name}: {8 * len(stream['compressed.bytes']) / count:.2f} bits a cluster; {spent}")
        if not rounding:
            print(f"    comes back unchanged: {'yes' if is_unchanged(frame, decoded[0]) else 'no'}")


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="with frame.npz and settings.json (default: simulate)")
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--threads", type=int, help="(default: one a core)")
    arguments = parser.parse_args()
    print(f"Goals: {MAX_BITS} bits for central Pb-Pb with O2's rounding; encoding and decoding quicker than tracking")
    async with Engine(threads=arguments.threads) as engine:
        for folder in arguments.folders or [None]:
            if folder is None:
                event = simulate("pbpb")
                frame, settings = at_stream_precision(event.frame), event.settings
            else:
                frame = dict(np.load(folder / "frame.npz"))
                settings = json.loads((folder / "settings.json").read_text())
            print(f"{folder or 'Central Pb-Pb'}: {len(frame['clusters.pad']):,} clusters")
            await measure(engine, frame, settings, arguments.repeats)


if __name__ == "__main__":
    asyncio.run(main())
