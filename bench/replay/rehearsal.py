"""One run through a workflow's rules and assertions: the proxy's own decisions, on rows that are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from ...policies.decisions import Match, Plan, Refusal, decide, pinned_arguments, plan_call
from ...policies.errors.classify import classify
from ...policies.looking_back import compared, rows_before
from ...policies.outcomes import Outcome
from ...policies.past_calls import past_call
from ...policies.policy import Policy, Tool, Workflow
from ...policies.repeats import fingerprint, treatment
from ...policies.results import result_variable
from ...policies.write_status import write_status
from ...postconditions.assertions import Assertion
from ...postconditions.jsontext import JsonObject
from ...postconditions.language import Scope
from ...postconditions.live import RunEvidence, Write, judge_run, named_rows, undone
from ...postconditions.records import Change, Reading, Ref, Unreadable
from ...postconditions.verdicts import Verdict

Rows = Mapping[Ref, Reading]
Ruled = Literal["allow", "warn", "hold", "deny", "undecidable"]

_STRICTEST_FIRST: tuple[Ruled, ...] = ("deny", "undecidable", "hold", "warn")


@dataclass(frozen=True)
class Ruling:
    """Rules in shadow mode count here as if they were enforced: the question is what they would do."""

    name: str
    arguments: JsonObject
    scope: Scope
    decision: Ruled
    rule: str | None = None
    message: str | None = None
    # Why it was refused without a rule's say, or why its rule could not be evaluated.
    error: str | None = None
    # Each rule that applied, with what it called for.
    matches: Sequence[tuple[Match, Ruled]] = ()
    tool: Tool | None = None
    plan: Plan | None = None
    # Live, this call would have been answered as a repeat, and not sent.
    repeat: bool = False


@dataclass
class Rehearsal:
    policy: Policy
    workflow: Workflow
    now: datetime
    context: JsonObject
    principal: JsonObject
    # The host's.
    expect: Sequence[Assertion] = ()
    exact: bool = False
    pending_approvals: int = 0
    _calls: list[JsonObject] = field(default_factory=list[JsonObject])
    _writes: list[Write] = field(default_factory=list[Write])
    _watched: list[Change] = field(default_factory=list[Change])
    _snapshots: dict[Ref, Reading] = field(default_factory=dict[Ref, Reading])
    _positions: dict[str, int] = field(default_factory=dict[str, int])

    def _scope(self, rows: Rows, **more: object) -> Scope:
        variables = {"context": self.context, "principal": self.principal, "now": self.now, "calls": self._calls[:]}
        return Scope(self.workflow.language, variables | more, rows)

    def begin(self, rows: Rows) -> None:
        named = named_rows([*self.workflow.postconditions, *self.expect], self._scope(rows))
        self._snapshots = {ref: rows[ref] for ref in named}

    def rule_on(self, name: str, arguments: JsonObject, rows: Rows) -> Ruling:
        renamed = (tool for tool in self.workflow.tools.values() if tool.upstream_name == name)
        tool = self.workflow.tool(name) or next(renamed, None)
        scope = self._scope(rows, tool=name if tool is None else tool.name, args=arguments)
        if tool is None:
            return Ruling(name, arguments, scope, "deny", message=f"{name} is not a tool of this workflow.")
        try:
            arguments = arguments | pinned_arguments(tool, scope)
            scope = scope.extend(args=arguments)
            plan = plan_call(tool, scope)
        except Refusal as refusal:
            decision = "undecidable" if refusal.unreadable else "deny"
            return Ruling(name, arguments, scope, decision, message=refusal.message, error=refusal.detail)
        decided = decide(self.workflow, tool, plan, scope)
        matches: list[tuple[Match, Ruled]] = [(match, _called_for(match, rows)) for match in decided.matches]
        repeat = self._is_repeat(tool, arguments)
        for decision in _STRICTEST_FIRST:
            if first := next((match for match, ruled in matches if ruled == decision), None):
                why = (first.rule.name, first.message, first.error)
                return Ruling(name, arguments, scope, decision, *why, matches, tool, plan, repeat)
        return Ruling(name, arguments, scope, "allow", tool=tool, plan=plan, repeat=repeat)

    def _is_repeat(self, tool: Tool, arguments: JsonObject) -> bool:
        position = self._positions.get(fingerprint(tool.name, arguments))
        if position is None:
            return False
        earlier, *later = self._writes[position:]
        treated = treatment(earlier.status, tool, by_key=False)
        if treated == "unless_undone" and earlier.promises:
            changes = [change for write in later for change in write.changes]
            return not undone(earlier.promises, changes, self.workflow.language)
        return treated != "afresh"

    def note(self, ruling: Ruling, status: str, result: JsonObject | None = None) -> None:
        """A call that changed nothing."""
        self._calls.append(past_call(ruling.scope.variables["tool"], ruling.arguments, status, ruling.rule, result))

    def made(self, ruling: Ruling, result: JsonObject | None, after: Rows) -> str:
        """The call was sent, whatever was ruled, and left these rows. Returns its status."""
        tool, plan = ruling.tool, ruling.plan
        upstreams = [tool.upstream] if tool and tool.upstream else self.workflow.upstreams
        errors = [each for name in upstreams for each in self.policy.upstreams[name].errors]
        answer = classify(Outcome(result=result or {"content": []}), [*(tool.errors if tool else ()), *errors])
        status = "ok" if answer.succeeded else "error"
        if tool is not None and plan is not None and plan.effect != "read":
            scope = Scope(self.workflow.language, ruling.scope.variables, after)
            if answered := answer.succeeded and result is not None:
                scope = scope.extend(result=result_variable(result or {}))
            was = ruling.scope.rows
            touched, watched = ({ref: was[ref] for ref in refs} for refs in (plan.touches, self._snapshots))
            seen = compared(plan, scope, rows_before(plan, scope, touched, watched, answered=answered))
            status = write_status(answer, seen.rows, seen.check, earlier_doubt=False)
            # A recording shows all that a call changed, so a failure that changed nothing is certain.
            status = "error" if status == "unknown" and seen.rows != "changed" else status
            status = "unconfirmed" if seen.unnamed is not None else status
            promises = seen.check.promises if status in ("ok", "unconfirmed") else None
            self._positions[fingerprint(tool.name, ruling.arguments)] = len(self._writes)
            self._writes.append(Write(str(len(self._calls) + 1), tool.name, status, seen.changes, promises))
            self._watched += seen.watched
        self.note(ruling, status, result)
        return status

    def verdict(self, rows: Rows) -> Verdict:
        evidence = RunEvidence(
            postconditions=self.workflow.postconditions,
            expect=self.expect,
            exact=self.workflow.exact or self.exact,
            ignore=self.workflow.ignore,
            snapshots=self._snapshots,
            writes=self._writes,
            watched=self._watched,
            pending_approvals=self.pending_approvals,
        )
        return judge_run(evidence, self._scope(rows))


def _called_for(match: Match, rows: Rows) -> Ruled:
    lacks_a_row = match.unreadable and any(isinstance(rows[ref], Unreadable) for ref in match.reads)
    return "undecidable" if lacks_a_row else match.then
