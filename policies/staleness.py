"""Whether what an approver was shown still holds."""

from collections.abc import Mapping, Sequence

from ..postconditions.jsontext import Json
from ..postconditions.records import RecordShape, Ref, changed_fields


def changed_since(
    ref: Ref, shape: RecordShape, shown: Json, current: Json, stale_on: Mapping[str, Sequence[str]] | None
) -> bool:
    """With `stale_on`, only its fields count, and a row that has appeared or vanished."""
    changed = changed_fields(shape, shown, current)
    if stale_on is None or (shown is None) != (current is None):
        return bool(changed)
    watched = stale_on.get(ref.record, ())
    return any(
        not path or f"{path}.".startswith(f"{field}.") or field.startswith(f"{path}.")
        for path in changed
        for field in watched
    )
