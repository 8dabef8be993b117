"""`stategate bench run`: its flags."""

import argparse
import math
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from importlib import import_module
from pathlib import Path

from ..postconditions.jsontext import JsonObject, loads
from ..postconditions.values import as_map
from .shared import add_json_flag


def add_condition_flags(parser: argparse.ArgumentParser) -> None:
    """The tasks, and all that surrounds the agent."""
    add = parser.add_argument
    add("tasks", nargs="*", type=Path, metavar="TASK", help="files, or folders of them (default: the help desk's)")
    add("-c", "--config", type=Path, metavar="FILE", help="default: the one that each task names, or stategate.yaml")
    add("--seed", type=int, default=0, help="of the faults and the script's mistakes (default: 0)")
    add("--faults", metavar="SHARE", help="of calls: 0.1, or refused=0.1,dropped=0,lost=0.05 (default: none)")
    add("--approver", metavar="HOW", help="approve, reject, right_calls or silent (default: as each task says)")
    add("--timeout", type=_positive(float), default=900.0, metavar="SECONDS", help="of a conversation (default: 900)")

    add = parser.add_argument_group("other models").add_argument
    add("--base-url", metavar="URL", help="an OpenAI-compatible endpoint ($OPENAI_BASE_URL)")
    for role, does in (("user", "plays the user (default: a script)"), ("judge", "answers the tasks' questions")):
        add(f"--{role}-model", metavar="NAME", help=does)
        add(f"--{role}-base-url", metavar="URL", help=f"if not --base-url; its key is $STATEGATE_{role.upper()}_KEY")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_condition_flags(parser)
    add = parser.add_argument
    add("-o", "--out", type=Path, default=Path("attempts.jsonl"), metavar="FILE", help="default: attempts.jsonl")
    add("--arms", default="none,all", help="of none, surface, retry, rules, approvals, verify, all (default: none,all)")
    add("--repeat", type=_count, default=3, metavar="N", help="attempts at each task in each arm (default: 3)")
    add_json_flag(parser)

    add = parser.add_argument_group("the agent (default: each task's script)").add_argument
    add("--model", metavar="NAME", help="a model at --base-url; its key is $OPENAI_API_KEY")
    add("--options", type=_object, metavar="JSON", help='more for each request, such as {"temperature": 0}')
    add("--max-steps", type=_count, default=50, metavar="N", help="a model's completions an attempt (default: 50)")
    add("--program", type=_command, metavar="COMMAND", help="your own agent, which is given an MCP URL")
    add("--mistakes", metavar="SHARE", help="the script's: 0, or overreach=0.5,gives_up=0.1 (default: 0.25 each)")
    add("--name", help="what the report calls the agent (default: the model's name)")

    add = parser.add_argument_group("limits").add_argument
    add("--concurrency", type=_count, default=4, metavar="N", help="default: 4")
    add("--shard", type=_shard, default=(1, 1), metavar="I/N", help="do only the Ith of N parts, from 1/N")
    add("--prices", type=Path, metavar="FILE", help="{model: {input, cached, output}}, a million tokens")
    add("--max-cost", type=_positive(Decimal), metavar="AMOUNT", help="start no attempt once so much is spent")


def run(arguments: argparse.Namespace) -> int:
    return import_module(".bench_running", __package__).run(arguments)


def _count(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,5}", text.strip()):
        raise argparse.ArgumentTypeError("expected a whole number from 1")
    return int(text)


def _positive(kind: type[Decimal] | type[float]) -> Callable[[str], Decimal | float]:
    def parse(text: str) -> Decimal | float:
        with suppress(ValueError, InvalidOperation):
            if 0 < (number := kind(text)) < math.inf:
                return number
        raise argparse.ArgumentTypeError("expected a plain number above 0, such as 2.5")

    return parse


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.strip())
    if found is None or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError("expected I/N, with I from 1 to N")
    return int(found[1]), int(found[2])


def _object(text: str) -> JsonObject:
    with suppress(ValueError):
        if (options := as_map(loads(text))) is not None and not options.get("stream"):
            return options
    raise argparse.ArgumentTypeError('expected a JSON object, without "stream"')


def _command(text: str) -> tuple[str, ...]:
    with suppress(ValueError):
        if words := shlex.split(text):
            return tuple(words)
    raise argparse.ArgumentTypeError('expected a command in quotes, such as "python agent.py"')
