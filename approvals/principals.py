"""Who is acting: an agent, a host, an approver or an operator."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..postconditions.jsontext import JsonObject

EVERY_GROUP = "*"


@dataclass(frozen=True, slots=True)
class Principal:
    name: str
    roles: frozenset[str]
    groups: frozenset[str] = frozenset()
    # None: every workflow.
    workflows: frozenset[str] | None = None
    # The OpenID provider's `sub`, for one whom it vouches for.
    subject: str | None = None

    def may_use(self, workflow: str) -> bool:
        return self.workflows is None or workflow in self.workflows

    def belongs_to_any(self, groups: Iterable[str]) -> bool:
        return EVERY_GROUP in self.groups or not self.groups.isdisjoint(groups)

    def as_variable(self) -> JsonObject:
        """`principal`, as expressions see it."""
        return {"name": self.name, "groups": sorted(self.groups)}
