"""`stategate bench serve`: its flags."""

import argparse
from importlib import import_module
from importlib.util import find_spec

from .bench_files import whole_number
from .bench_run import add_condition_flags
from .shared import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_condition_flags(parser)
    add = parser.add_argument_group("the environment").add_argument
    add("--arm", default="none", help="the guards that are on, as for `bench run` (default: none)")
    add("--max-steps", type=whole_number(1), default=50, metavar="N", help="then an episode is graded (default: 50)")
    add("--concurrency", type=whole_number(1), default=16, metavar="N", help="clients at once (default: 16)")
    add("--host", default="127.0.0.1", help="any but loopback needs $STATEGATE_OPENENV_TOKEN (default: 127.0.0.1)")
    add("--port", type=int, default=8000, help="0 picks a free one (default: 8000)")


def run(arguments: argparse.Namespace) -> int:
    if find_spec("websockets") is None:
        raise CommandError("`bench serve` needs the extra: pip install 'stategate[openenv]'")
    return import_module(".bench_serving", __package__).run(arguments)
