"""Slows down the guessing of tokens at the sign-in form."""

import math

MOST_A_MINUTE = 20
_MOST_ADDRESSES = 10_000


class Guesses:
    """Wrong tokens by the address that sent them, in this process."""

    def __init__(self) -> None:
        self._wrong: dict[str, tuple[float, int]] = {}

    def wait(self, address: str, now: float) -> int:
        """Zero if this address may try now, else the seconds until it may."""
        ends_at, wrong = self._wrong.get(address, (now, 0))
        return max(math.ceil(ends_at - now), 0) if wrong >= MOST_A_MINUTE else 0

    def count_wrong(self, address: str, now: float) -> None:
        ends_at, wrong = self._wrong.pop(address, (now, 0))
        self._wrong[address] = (ends_at, wrong + 1) if now < ends_at else (now + 60, 1)
        if len(self._wrong) > _MOST_ADDRESSES:
            del self._wrong[next(iter(self._wrong))]
