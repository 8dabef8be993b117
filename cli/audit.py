"""`stategate audit`"""

import argparse
import asyncio
import re
from contextlib import suppress

from ..approvals import audit
from ..approvals.plain_text import cut, visible
from ..ledger.store import Ledger
from ..policies.loading import load_policy
from .ledger_access import existing_ledger
from .shared import FAILED_CHECK, SUCCESS, add_config_flag, add_json_flag, print_json


def _hash(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise argparse.ArgumentTypeError("must be the 64 hex digits that an earlier `audit verify` printed")
    return text.lower()


def _event_number(text: str) -> int:
    with suppress(ValueError):
        if 0 <= int(text) < 2**63:
            return int(text)
    raise argparse.ArgumentTypeError("must be the `seq` of an event")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_flag(parser)
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    verifying = actions.add_parser("verify", help="check that no event was altered, removed or inserted")
    verifying.add_argument("--head", type=_hash, metavar="HASH", help="a head noted earlier, which the log must hold")
    exporting = actions.add_parser("export", help="print the events as JSON lines, oldest first")
    exporting.add_argument("--after", type=_event_number, metavar="SEQ", help="only the events after this one")
    for each, action in ((verifying, _verify), (exporting, _export)):
        add_config_flag(each, repeated=True)
        add_json_flag(each)
        each.set_defaults(action=action)


def run(arguments: argparse.Namespace) -> int:
    policy = load_policy(arguments.config, secrets=False)

    async def act() -> int:
        async with existing_ledger(policy) as ledger:
            return await arguments.action(ledger, arguments)

    return asyncio.run(act())


async def _verify(ledger: Ledger, arguments: argparse.Namespace) -> int:
    check = await audit.verify(ledger, arguments.head)
    if arguments.json:
        print_json(
            {
                "intact": not check.problems,
                "events": check.count,
                "erased": check.erased,
                "head": None if check.problems else check.last.hash or None,
                "problems": [problem._asdict() for problem in check.problems],
                "unlisted_problems": check.unlisted_problems,
            }
        )
    elif check.problems:
        for problem in check.problems:
            print(f"{problem.kind}: {cut(visible(problem.message), 200)}")
        found = len(check.problems) + check.unlisted_problems
        print(f"The audit log is damaged. Events: {check.count}. Problems: {found}.")
    elif check.count:
        erased = f" Erased by a purge or pruning: {check.erased}." if check.erased else ""
        print(f"The audit log is intact. Events: {check.count}.{erased}\nHead: {check.last.hash}")
    else:
        print("The audit log has no events.")
    return FAILED_CHECK if check.problems else SUCCESS


async def _export(ledger: Ledger, arguments: argparse.Namespace) -> int:
    async for page, _ in audit.pages(ledger, arguments.after):
        for event in page:
            print_json(audit.exported(event))
    return SUCCESS
