"""What a write's own `expect` still demands at "done". The ledger stores this shape:

    {"rows": [{record, key, name, fields, exists, item}],     held against a fresh read
     "kept": [{check, record, key, stateless, findings}]}     results that no later read can give again

`item` says that `fields` describe one row of a `many` list. `check` identifies the assertion, the row and the
call's arguments; `stateless` says that the assertion looks only at how the row is, not at how it moved.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256

from .history import UNSETTLED, History, Write
from .jsontext import Json, JsonObject, dump_bytes
from .judging import Check, Judge, with_words
from .language import Language, Scope
from .paths import value_or_null
from .records import Change, Ref, Unreadable, changed_fields, key_text
from .rows import Row, state_findings, unreadable
from .values import same, show, to_json
from .verdicts import Finding, about


def promises_of(checks: Sequence[Check], scope: Scope) -> JsonObject:
    rows: list[JsonObject] = []
    kept: list[JsonObject] = []
    for check in checks:
        assertion = check.assertion
        place = {"record": assertion.record, "key": check.ref.key if check.ref else None}
        if check.wanted is not None:
            if check.is_evidence:
                rows.append(place | {"name": assertion.name} | check.wanted)
            continue
        identity = [
            assertion.spec.model_dump(),
            check.part,
            key_text(place["key"]),
            key_text(scope.variables.get("args")),
        ]
        kept.append(
            place
            | {
                "check": sha256(dump_bytes(identity)).hexdigest()[:16],
                "stateless": check.part == "that" and not assertion.needs_before,
                "findings": [finding.to_json() for finding in check.findings],
            }
        )
    return to_json({"rows": rows, "kept": kept})


def _ref(entry: JsonObject) -> Ref:
    return Ref(entry["record"], entry["key"])


def _entries(promises: Json, kind: str) -> list[JsonObject]:
    return promises[kind] if promises else []


def _broken(promise: JsonObject, row: Row) -> list[Finding]:
    fields = promise["fields"]
    if not promise["item"]:
        return state_findings(row, fields or None, promise["exists"])
    if unreadable(row) or any(part.matches(part.after, fields) for part in row.parts):
        return unreadable(row)
    return [about(row.ref, "missing_change", f"has no row with {show(fields)}", expected=fields)]


def _left_after(promise: JsonObject, window: Row) -> JsonObject | None:
    """The promise, less what a later write changed. None if nothing is left of it."""
    if unreadable(window, before_too=True):
        return promise
    if promise["item"]:
        held = any(part.matches(part.before, promise["fields"]) for part in window.parts)
        return None if held and _broken(promise, window) else promise
    if window.is_there(window.before) != window.is_there(window.after):
        return promise if promise["exists"] == window.is_there(window.after) else None
    fields = promise["fields"].items()
    unmoved = {
        at: value for at, value in fields if same(value_or_null(window.before, at), value_or_null(window.after, at))
    }
    return promise | {"fields": unmoved}


def _left_beside(promise: JsonObject, later: JsonObject) -> JsonObject | None:
    """The promise, less what a later promise about the same row speaks of."""
    if promise["exists"] != later["exists"]:
        return None
    if promise["item"]:
        return promise

    def overlaps(path: str) -> bool:
        return any(f"{path}.".startswith(f"{other}.") or other.startswith(f"{path}.") for other in later["fields"])

    return promise | {"fields": {path: value for path, value in promise["fields"].items() if not overlaps(path)}}


def undone(promises: Json, later: Sequence[Change], language: Language) -> bool:
    """Have these later changes of the run left a promised field with another value?"""
    for promise in _entries(promises, "rows"):
        ref = _ref(promise)
        shape = language.records.get(ref.record)
        windows = [Row(ref, shape, change.before, change.after) for change in later if shape and change.ref == ref]
        moved = any(_left_after(promise, window) != promise for window in windows)
        if moved and any(finding.kind != "not_verified" for finding in _broken(promise, windows[-1])):
            return True
    return False


def hold_to_promises(judge: Judge, history: History) -> int:
    """Add the findings of each write's `expect`; returns how many promises were left to check."""
    checked = 0
    for at, write in enumerate(history.writes):
        if write.status not in ("ok", "unconfirmed"):
            continue
        later = [each for each in history.writes[at + 1 :] if each.status != "error"]
        for promise in _entries(write.promises, "rows"):
            ref = _ref(promise)
            with judge.examining(ref) as findings:
                if left := _standing(promise, later, history):
                    checked += bool(left["fields"] or not promise["fields"])
                    row = history.row(ref)
                    before = next((change.before for change in write.changes if change.ref == ref), row.stored_before)
                    findings += with_words(_broken(left, Row(ref, row.shape, before, row.stored_after)), left["name"])
        for result in _entries(write.promises, "kept"):
            checked += 1
            with judge.examining(_ref(result)) as findings:
                if result["findings"] and not _redone(result, write, later, history):
                    findings += _unmended(result, history)
    return checked


def _standing(promise: JsonObject, later: Sequence[Write], history: History) -> JsonObject | None:
    """The latest write wins a field, whether it promised a value for it or just changed it."""
    ref = _ref(promise)
    left: JsonObject | None = promise
    for write in later:
        for change in write.changes:
            if left and change.ref == ref:
                window = Row(ref, history.shape(ref.record), change.before, change.after)
                left = None if write.status in UNSETTLED else _left_after(left, window)
        for other in _entries(write.promises, "rows"):
            if left and _ref(other) == ref:
                left = _left_beside(left, other)
    return left


def _redone(result: JsonObject, write: Write, later: Sequence[Write], history: History) -> bool:
    """The same call, sent again, takes over a failed result, unless the first left a change that it would hide."""
    repeated = any(other["check"] == result["check"] for each in later for other in _entries(each.promises, "kept"))
    left_nothing = not any(
        changed_fields(history.shape(change.ref.record), change.before, change.after)
        for change in write.changes
        if change.ref.record == result["record"]
    )
    return repeated and (result["stateless"] or left_nothing)


def _unmended(result: JsonObject, history: History) -> Iterator[Finding]:
    """A field that was to stay `unchanged` is mended by putting it back."""
    for stored in result["findings"]:
        finding = Finding(**stored)
        if finding.kind == "extra_change" and finding.field:
            row = history.row(_ref(result))
            comparable = not row.shape.many and not isinstance(row.after, Unreadable)
            if comparable and row.matches(row.after, {finding.field: finding.expected}):
                continue
        yield finding
