"""The campaign's writes, and the upstream's faults. Both follow from the seed alone, so every arm meets the same."""

import random
from dataclasses import dataclass

# Of each request for a write.
WRITE_FAULTS = {
    "429": 0.02,
    "503": 0.01,
    "504 after the commit": 0.01,
    "lost reply": 0.01,
    "late commit": 0.01,
    "commit after the timeout": 0.002,
    "agent hangs up": 0.01,
    "false success": 0.002,
}
READ_FAULTS = {"503 on a read": 0.01}


def dice(*parts):
    return random.Random(repr(parts))


def pick_fault(shares, scale, *parts):
    roll = dice(*parts).random()
    for fault, share in shares.items():
        if (roll := roll - share * scale) < 0:
            return fault
    return None


def is_tight(account):
    """Whether more is asked of it than its limit allows, so that some of its writes must be denied."""
    return account.startswith("tight")


def limit_of(account):
    return 100 if is_tight(account) else 1_000_000


@dataclass(frozen=True)
class Write:
    # The bank books it, for the judge. It neither deduplicates by it nor shows it to a reader.
    reference: str
    run: str
    tool: str
    account: str
    amount: int
    approvers: int

    @property
    def arguments(self):
        return {name: getattr(self, name) for name in ("reference", "account", "amount", "approvers")}


def write_number(number, seed, held_share, keyed_share):
    """Neighbours share runs and accounts, so agents that work at once meet at both kinds of lock."""
    rng, block = dice(seed, "write", number), number // 100
    checked = "pay_keyed" if dice(seed, "keyed", number).random() < keyed_share else "pay"
    return Write(
        reference=f"w{number}",
        run=f"run-{block}-{rng.randrange(20)}",
        tool="pay_unchecked" if rng.random() < 0.1 else checked,
        account=f"tight-{block}" if rng.random() < 0.1 else f"roomy-{block}-{rng.randrange(30)}",
        amount=rng.choice((10, 20, 30)),
        approvers=rng.choice((1, 1, 2)) if rng.random() < held_share else 0,
    )
