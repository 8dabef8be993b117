"""What the commands that run the proxy's code share: its config, logs, telemetry and errors."""

import argparse
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from ..ledger.transaction import LedgerUnavailable
from ..policies.documents import Invalid
from ..policies.loading import load_policy
from ..policies.policy import Policy
from ..proxy import logs
from ..proxy.server import CannotListen, run_on_fastest_loop
from ..proxy.telemetry.exporting import exporting
from .shared import CommandError

Result = TypeVar("Result")


def add_log_flag(parser: argparse.ArgumentParser) -> None:
    levels = ("debug", "info", "warning", "error")
    parser.add_argument("--log-level", choices=levels, default="info", help="info logs each call (default: info)")


def policy_of(arguments: argparse.Namespace, *, secrets: bool = True) -> Policy:
    try:
        return load_policy(arguments.config, secrets=secrets)
    except Invalid as invalid:
        raise CommandError(str(invalid)) from None


def require_ledger(policy: Policy) -> None:
    """For commands that only look at the ledger, and may run with the config's secrets unset."""
    if "${" in policy.database:
        raise CommandError(f"{policy.path}: `database` names an environment variable that is not set.")
    if policy.database.startswith("sqlite") and not Path(policy.database.partition(":///")[2]).exists():
        raise CommandError(f"{policy.path} has no ledger yet: nothing has been served with it.")


def run_proxy(main: Coroutine[Any, Any, Result], log_level: str) -> Result:
    logs.configure(log_level)
    try:
        with exporting():
            return run_on_fastest_loop(main)
    except (CannotListen, LedgerUnavailable) as error:
        raise CommandError(f"stategate: {error}") from None
