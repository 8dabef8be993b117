"""Replays the ledger's own runs, on the rows that were read for them at the time."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from datetime import UTC, datetime

from ...ledger import calls, runs
from ...ledger.calls import OWN, Call
from ...ledger.runs import Run
from ...ledger.store import Ledger
from ...policies.policy import Policy, Workflow
from ...postconditions.jsontext import Json
from ...postconditions.records import Change, Reading, Ref, Unreadable
from .rehearsal import Rehearsal, Ruling
from .replayed import Replayed

_PAGE = 200


class _Seen(Mapping[Ref, Reading]):
    """Answers for every row: as the run last read it, or else as unreadable."""

    def __init__(self, rows: Mapping[Ref, Reading]) -> None:
        self._rows = dict(rows)

    def __getitem__(self, ref: Ref) -> Reading:
        return self._rows.get(ref, Unreadable("the ledger has no reading of it in this run"))

    def __iter__(self) -> Iterator[Ref]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


def _decided_then(call: Call) -> str:
    called_for = {match["then"] for match in call.evidence.get("matches", ())}
    if call.status == "denied" and call.effect == "none":  # before any rule: off the surface, or no case fitted
        return "deny"
    return next((then for then in ("deny", "hold", "warn") if then in called_for), "allow")


def _was_judged(call: Call) -> bool:
    return call.effect != OWN and call.status != "duplicate" and (call.effect != "none" or call.status == "denied")


def _replay(run: Run, history: Sequence[Call], policy: Policy, workflow: Workflow) -> Replayed:
    principal: Json = {"name": run.principal, "groups": run.principal_groups}
    rehearsal = Rehearsal(policy, workflow, datetime.fromtimestamp(run.created_at, UTC), run.context, principal)
    rows = {change.ref: change.before for change in map(Change.from_json, run.snapshots)}
    rehearsal.begin(_Seen(rows))
    judged = [call for call in history if _was_judged(call)]
    rulings: list[Ruling] = []
    for call in judged:
        changes = [Change.from_json(each) for key in ("changes", "watched") for each in call.evidence.get(key, ())]
        rows |= {
            Ref(read["record"], read["key"]): read["row"] for read in call.evidence.get("reads", ()) if "row" in read
        }
        rows |= {change.ref: change.before for change in changes}
        rehearsal.now = datetime.fromtimestamp(call.started_at, UTC)
        rulings.append(rehearsal.rule_on(call.tool, call.arguments, _Seen(rows)))
        rows |= {change.ref: change.after for change in changes}
        if call.status in ("ok", "unconfirmed"):
            rehearsal.made(rulings[-1], call.result, _Seen(rows))
        else:
            rehearsal.note(rulings[-1], call.status, call.result)
    return Replayed(run.id, rulings, rehearsal.verdict(_Seen(rows)), was=[_decided_then(call) for call in judged])


async def replay_ledger(ledger: Ledger, policy: Policy, workflow: Workflow, most: int) -> AsyncIterator[Replayed]:
    """The workflow's newest runs."""
    after = None
    while most > 0:
        size = min(most, _PAGE)
        page = await ledger.read(
            lambda tx, size=size, after=after: runs.page(
                tx, workflows=[workflow.name], status=None, limit=size, after=after
            )
        )
        for run in page:
            yield _replay(run, await ledger.read(lambda tx, run=run: calls.of_run(tx, run.id)), policy, workflow)
        if len(page) < size:
            return
        most, after = most - size, page[-1].id
