"""Whose vote counts for which rule, and when there are enough."""

from collections.abc import Sequence

from ..ledger.approvals import HeldBy, Vote
from .principals import Principal


def rules_open_to(principal: Principal, rules: Sequence[HeldBy]) -> list[HeldBy]:
    if "approver" not in principal.roles:
        return []
    return [rule for rule in rules if not rule["approvers"] or principal.belongs_to_any(rule["approvers"])]


def same_person(name: str, other: str) -> bool:
    """Names come from tokens, Slack and other systems, which may differ in case."""
    return name.strip().casefold() == other.strip().casefold()


def votes_for(rule: HeldBy, votes: Sequence[Vote]) -> list[str]:
    return [vote["by"] for vote in votes if rule["digest"] in vote["rules"]]


def has_voted(name: str, rule: HeldBy, votes: Sequence[Vote]) -> bool:
    return any(same_person(name, voter) for voter in votes_for(rule, votes))


def has_quorum(rules: Sequence[HeldBy], votes: Sequence[Vote]) -> bool:
    """Each rule needs its own quorum. Nobody has two votes for one rule."""
    return all(len(votes_for(rule, votes)) >= rule["quorum"] for rule in rules)
