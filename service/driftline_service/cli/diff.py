"""`driftline diff`."""

from argparse import Namespace
from itertools import groupby
from operator import attrgetter

from driftline import dump_differences
from driftline.errors import DriftlineError


def main(arguments: Namespace) -> None:
    first, second = arguments.dumps
    for step, found in groupby(dump_differences(first, second, arguments.tolerance), attrgetter("step")):
        differences = list(found)
        for difference in differences:
            print(f"{step}: {difference.array} {difference.how}")
        if not all(difference.only_in_order for difference in differences):
            raise DriftlineError(f"the dumps first differ at the step {step}")
    print("The dumps hold the same values")
