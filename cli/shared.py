"""What the commands have in common: exit codes, two flags, and how they print."""

import argparse
import json
import re
import sys
from pathlib import Path

from ..approvals.plain_text import visible
from ..postconditions.jsontext import Json, dumps

SUCCESS, FAILED_CHECK, BAD_INPUT, NOT_VERIFIED = 0, 1, 2, 3


class CommandError(Exception):
    """Bad input. Its text is all that the user sees."""


def exit_code_of(verdict: str) -> int:
    return {"passed": SUCCESS, "failed": FAILED_CHECK}.get(verdict, NOT_VERIFIED)


def add_config_flag(parser: argparse.ArgumentParser, *, repeated: bool = False) -> None:
    """`repeated`: for an action whose command has the flag too, so that it may stand before or after the action."""
    default = argparse.SUPPRESS if repeated else Path("stategate.yaml")
    parser.add_argument("-c", "--config", type=Path, default=default, metavar="FILE", help="default: stategate.yaml")


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, a line an item")


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr)


def print_json(item: Json) -> None:
    """In ASCII, so that no text in it can hide, or act on a terminal."""
    print(re.sub(r"[^ -~]+", lambda found: json.dumps(found[0])[1:-1], dumps(item)))
