"""Does every accepted job end exactly once while nodes are killed or paused, and NATS loses its leader?

python -m benchmarks.cluster_faults --rounds 10
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from benchmarks.service_kills import conclude
from tests.integration.cluster_faults import run_fault_rounds
from tests.integration.harness import toy_environment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="each has every fault once")
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        report = asyncio.run(run_fault_rounds(toy_environment(folder), folder, **vars(arguments)))
    print("suffered ", ", ".join(f"{fault} ({count})" for fault, count in report.kills.items()))
    conclude(report)


if __name__ == "__main__":
    main()
