"""Whether what an approver was shown still holds."""

from collections.abc import Mapping, Sequence

from ..postconditions.jsontext import Json, JsonObject
from ..postconditions.paths import ABSENT, value_at
from ..postconditions.records import Reading, RecordShape, Ref, changed_fields

StaleOn = Mapping[str, Sequence[str]] | None


def changed_since(
    reads: Sequence[JsonObject], rows: Mapping[Ref, Reading], shapes: Mapping[str, RecordShape], stale_on: StaleOn
) -> Ref | None:
    """The first of one rule's `reads`, as an approval keeps them, that differs in `rows`.

    With `stale_on`, only its fields count, and a row that has appeared or vanished.
    """
    shown = {Ref(read["record"], read["key"]): read["row"] for read in reads if "row" in read}
    if _names_unknown_field(stale_on, shown, shapes):
        stale_on = None
    for ref, row in shown.items():
        changed = changed_fields(shapes[ref.record], row, rows[ref])
        if stale_on is not None and (row is None) == (rows[ref] is None):
            changed = [path for path in changed if any(_overlap(path, each) for each in stale_on.get(ref.record, ()))]
        if changed:
            return ref
    return None


def _overlap(path: str, field: str) -> bool:
    return not path or f"{path}.".startswith(f"{field}.") or field.startswith(f"{path}.")


def _names_unknown_field(stale_on: StaleOn, shown: Mapping[Ref, Json], shapes: Mapping[str, RecordShape]) -> bool:
    """A misspelt field never changes, so it would keep an approval good whatever happened to the row."""
    found: dict[str, bool] = {}
    for ref, row in shown.items():
        for field in stale_on.get(ref.record, ()) if stale_on and row is not None else ():
            found[field] = found.get(field) or field in shapes[ref.record].types or _may_have(row, field)
    return not all(found.values())


def _may_have(row: Json, path: str) -> bool:
    """Only a map can be seen to lack a field."""
    parent = path.rpartition(".")[0]
    holder = value_at(row, parent) if parent else row
    if holder is ABSENT:
        return value_at(row, path) is not ABSENT or _may_have(row, parent)
    return not isinstance(holder, dict) or value_at(row, path) is not ABSENT
