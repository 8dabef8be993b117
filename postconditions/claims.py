"""The `changes` that an agent says it made. They can add findings, and are never evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .history import History
from .jsontext import Json, JsonObject
from .judging import Judge
from .language import Language
from .records import Ref
from .rows import Row, state_findings, unreadable
from .values import as_list, as_map, show, suggestion
from .verdicts import Finding, about

CLAIMED_CHANGE_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "record": {"type": "string", "description": "The kind of record that you changed."},
        "key": {"type": ["string", "number", "object"], "description": "The row's id."},
        "fields": {"type": "object", "description": "Each field that you set, with the value that it now holds."},
        "exists": {"type": "boolean", "description": "false if you deleted the row."},
    },
    "required": ["record", "key"],
    "additionalProperties": False,
}


def claim_problems(changes: Json, language: Language) -> list[str]:
    """Why these are not claims that can be checked, in words for the agent."""
    claims = as_list(changes)
    if claims is None:
        return ["changes must be a list"]
    return [f"changes[{at}]: {problem}" for at, claim in enumerate(claims) for problem in _problems(claim, language)]


def _problems(raw: Json, language: Language) -> Iterator[str]:
    claim = as_map(raw)
    if claim is None:
        yield "must be an object with record and key"
        return
    allowed = CLAIMED_CHANGE_SCHEMA["properties"]
    yield from (f'unknown key "{name}"{suggestion(name, allowed)}' for name in claim if name not in allowed)
    record = claim.get("record")
    if not isinstance(record, str) or record not in language.records:
        yield f"record is {show(record)}, but must be one of: {', '.join(language.records) or '(there are none)'}"
    elif not language.records[record].accepts(claim.get("key")):
        yield f"key is {show(claim.get('key'))}, which is not a key of {record}"
    if claim.get("fields") is not None and as_map(claim["fields"]) is None:
        yield "fields must be an object"
    if not isinstance(claim.get("exists"), bool | None):
        yield "exists must be true or false"
    if claim.get("exists") is False and claim.get("fields"):
        yield "a row that is gone has no fields"


def hold_to_claims(judge: Judge, history: History, changes: Sequence[Json]) -> list[Finding]:
    """Add the findings about rows; returns those about the claim's own form."""
    if problems := claim_problems(list(changes), history.scope.language):
        return [Finding("misreported", message=problem) for problem in problems]
    claims: dict[Ref, list[JsonObject]] = {}
    for claim in changes:
        claims.setdefault(Ref(claim["record"], claim["key"]), []).append(claim)
    for ref in dict.fromkeys([*claims, *history.touches]):
        with judge.examining(ref) as findings:
            if ref not in history.touches:  # and not read: a claim must not be a way to look at any row
                findings.append(about(ref, "misreported", "is claimed as changed, but this run did not touch it"))
            elif unreadable(row := history.row(ref)):
                findings += unreadable(row)
            else:
                changed = None if unreadable(row, before_too=True) else bool(judge.extra_changes(row, {}))
                findings += _misreports(row, claims.get(ref, []), changed)
    return []


def _misreports(row: Row, claims: Sequence[JsonObject], changed: bool | None) -> Iterator[Finding]:
    if not claims:
        if changed:
            yield about(row.ref, "misreported", "was changed by this run, but is not among the claimed changes")
    elif not any(claim.get("fields") or claim.get("exists") is False for claim in claims) and changed is False:
        yield about(row.ref, "misreported", "is claimed as changed, but is as it was")
    elif row.shape.many:
        for claim in claims:
            fields = claim.get("fields")
            if fields and not any(part.matches(part.after, fields) for part in row.parts):
                yield about(row.ref, "misreported", f"has no row with {show(fields)}", expected=fields)
            elif claim.get("exists") is False and not any(part.after is None for part in row.parts):
                yield about(row.ref, "misreported", "is claimed as deleted, but has lost no row")
    else:
        # Several claims about one row tell its story in order.
        exists = claims[-1].get("exists")
        stated = {path: value for claim in claims for path, value in (as_map(claim.get("fields")) or {}).items()}
        for finding in state_findings(row, stated, exists):
            if finding.kind != "not_verified":  # an absent field, claimed as null
                text = finding.message.replace(", expected it ", ", but you claimed it ", 1)
                head, found, tail = text.rpartition(", expected ")
                yield replace(finding, kind="misreported", message=f"{head}, but you claimed {tail}" if found else text)
