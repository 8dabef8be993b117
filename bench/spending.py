"""What one try at a task spends."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, TypeAlias

from .attempts import Attempt, Tokens, Usage
from .prices import Prices, cost_of

Role: TypeAlias = Literal["agent", "user", "judge"]


@dataclass
class Meter:
    _tokens: dict[Role, Tokens] = field(default_factory=dict[Role, Tokens])
    _uncounted: set[Role] = field(default_factory=set[Role])
    # What an agent says that it has spent, in money.
    _stated: Decimal | None = None

    def add(self, role: Role, tokens: Tokens | None) -> None:
        """None: something was spent, and nobody said how much."""
        if tokens is None:
            self._uncounted.add(role)
            return
        so_far = self._tokens.get(role, Tokens())
        self._tokens[role] = Tokens(
            so_far.input + tokens.input, so_far.cached + tokens.cached, so_far.output + tokens.output, tokens.model
        )

    def add_agents_cost(self, cost: float) -> None:
        self._stated = (self._stated or 0) + Decimal(repr(cost))

    @property
    def usage(self) -> Usage | None:
        """All of it or nothing, since a part would be taken for the whole."""
        return Usage(**self._tokens) if self._tokens and not self._uncounted else None

    def cost(self, model: str, prices: Prices) -> Decimal | None:
        """None unless all of it is known."""
        covered = {"agent"} if self._stated is not None else set[str]()
        if self._uncounted - covered:
            return None
        priced = {role: tokens for role, tokens in self._tokens.items() if role not in covered}
        rest = cost_of(Attempt(task="-", model=model, verdict="passed", usage=Usage(**priced)), prices) if priced else 0
        return None if rest is None else (self._stated or Decimal()) + rest
