"""The `stategate` command: finds the subcommand's module and turns errors into exit codes."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Any, cast

from ..policies.documents import Invalid
from .shared import BAD_INPUT, CommandError

# Each names a module here with `add_arguments(parser)` and `run(arguments) -> int`. Only the one
# that is asked for is imported, so that `check` loads no server library.
COMMANDS = {
    "demo": "play three stories without, then with, the proxy",
    "init": "write a first config from the tools that your servers list",
    "lint": "check a config against its servers' tools",
    "serve": "serve the workflows over HTTP",
    "stdio": "serve one workflow on standard input and output",
    "test": "run a policy's test cases, with no servers",
    "replay": "run recorded runs, or the ledger's own, against a config",
    "shadow": "sum up what the rules in shadow mode would have stopped",
    "check": "hold two states against a file of assertions",
    "classify": "name the error class of recorded tool results",
    "runs": "list, show, verify, close and export runs; settle unknown writes",
    "approvals": "list and decide held calls",
    "deliveries": "list and resend what has not reached a webhook or Slack",
    "audit": "verify and export the audit log",
    "bench": "measure how reliable an agent is, and what each guard is worth",
}


def _print_any_text() -> None:
    """We quote records, whatever the locale can spell."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        cast(Any, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")


def main(argv: Sequence[str] | None = None) -> int:
    _print_any_text()
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="stategate", description='An MCP proxy that checks the records before it accepts an agent\'s "done".'
    )
    parser.add_argument("--version", action="version", version=f"stategate {version('stategate')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f".{name}", __package__)
            module.add_arguments(command)
            command.set_defaults(command=module.run)
            # argparse would run what follows "--" together with the other positional arguments.
            if command.get_default("after_dashes") is not None and "--" in words:
                command.set_defaults(after_dashes=words[words.index("--") + 1 :])
                words = words[: words.index("--")]
    arguments = parser.parse_args(words)
    try:
        return arguments.command(arguments)
    except (CommandError, Invalid) as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `stategate runs list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
