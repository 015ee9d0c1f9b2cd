"""Does every accepted job end exactly once, with the right result, under SIGKILL to the server and its worker?

python -m benchmarks.service_kills --rounds 100
"""

import argparse
import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.integration.harness import serving, toy_environment
from tests.integration.kills import Report, run_kill_rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        start = partial(serving, env=toy_environment(Path(folder)))
        report = asyncio.run(run_kill_rounds(start, Path(folder), rounds=arguments.rounds, seed=arguments.seed))
    print(f"kills     {report.kills['server']} of the server, {report.kills['worker']} of its worker")
    conclude(report)


def conclude(report: Report) -> None:
    print(
        f"accepted  {report.accepted} jobs; {report.run_again} ran again, at most {report.most_attempts} times in all"
    )
    print(f"faults    {len(report.faults)}", *report.faults, sep="\n  ")
    sys.exit(bool(report.faults))


if __name__ == "__main__":
    main()
