"""What the commands' flags are made of."""

import argparse
import os
import re
from collections.abc import Callable
from typing import Any, NoReturn


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")

    def add_setting(self, flag: str, *, help: str, default: object = None, **options: Any) -> None:
        """A flag that a `DRIFTLINE_*` variable can also set. argparse checks a default that is text like a flag."""
        variable = "DRIFTLINE_" + flag.removeprefix("--").replace("-", "_").upper()
        shown = "" if default is None else f" (default: {default})"
        self.add_argument(
            flag, default=os.environ.get(variable) or default, help=f"{help}{shown} [{variable}]", **options
        )


def integer(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,20}", text) or not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def add_choice(parser: Parser, flag: str, choices: tuple[str, ...], meaning: str) -> None:
    """argparse's `choices` would not check the variable."""

    def parse(text: str) -> str:
        if text not in choices:
            raise argparse.ArgumentTypeError(f"{text!r} is not {' or '.join(choices)}")
        return text

    parser.add_setting(flag, type=parse, default=choices[0], metavar="|".join(choices), help=meaning)


def add_engine_flags(parser: Parser) -> None:
    parser.add_setting("--device", default="auto", help="auto, cpu or cuda:N")
    parser.add_setting("--threads", type=integer(1, 1024), metavar="N", help="CPU threads (default: one a core)")
