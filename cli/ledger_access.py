"""For commands that only look at the ledger, and may run with the config's secrets unset."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path

from ..ledger.store import Ledger
from ..ledger.transaction import LedgerUnavailable
from ..policies.policy import Policy
from .shared import CommandError


def require_ledger(policy: Policy) -> None:
    if "${" in policy.database:
        raise CommandError(f"{policy.path}: `database` names an environment variable that is not set.")
    if policy.database.startswith("sqlite") and not Path(policy.database.partition(":///")[2]).exists():
        raise CommandError(f"{policy.path} has no ledger yet: nothing has been served with it.")


@asynccontextmanager
async def existing_ledger(policy: Policy) -> AsyncGenerator[Ledger]:
    require_ledger(policy)
    try:
        ledger = await Ledger.open(policy.database)
        try:
            yield ledger
        finally:
            await ledger.close()
    except LedgerUnavailable as error:
        raise CommandError(f"stategate: {error}") from None
