"""What a run's writes show of each row: how it was at first, and which of its changes are the run's own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .jsontext import Json, JsonObject
from .language import Scope
from .paths import value_or_null
from .records import Change, Lacking, Reading, RecordShape, Ref, Unreadable, key_text, pair_by_value
from .rows import WHOLE_ROW, Row, shape_ignoring
from .values import as_map, same

UNSETTLED = ("unknown", "sending")


@dataclass(frozen=True)
class Write:
    """`status` is ok, unconfirmed, unknown, sending or error. `promises` is what `check_write` gave."""

    call: str
    tool: str
    status: str
    changes: Sequence[Change] = ()
    promises: Json | None = None


@dataclass
class History:
    """The Evidence of a live run. Rows as they are now come from the scope."""

    scope: Scope
    writes: Sequence[Write]
    snapshots: Mapping[Ref, Reading] = field(default_factory=dict[Ref, Reading])
    watched: Sequence[Change] = ()
    ignore: Mapping[str, Sequence[str]] = field(default_factory=dict[str, Sequence[str]])

    def __post_init__(self) -> None:
        self._rows: dict[Ref, Row] = {}
        self.touches: dict[Ref, list[tuple[int, Change]]] = {}
        for at, write in enumerate(self.writes):
            for change in write.changes:
                self.touches.setdefault(change.ref, []).append((at, change))
        self._watches: dict[Ref, list[Change]] = {}
        for change in self.watched:
            self._watches.setdefault(change.ref, []).append(change)
        self.known = list(dict.fromkeys([*self.snapshots, *self.touches, *self._watches]))

    def shape(self, record: str) -> RecordShape:
        return shape_ignoring(record, self.scope.language.records.get(record, RecordShape()), self.ignore)

    def row(self, ref: Ref) -> Row:
        if ref not in self._rows:
            now: Reading = Unreadable(f'the policy no longer has the record "{ref.record}"')
            if ref.record in self.scope.language.records:
                try:
                    now = self.scope.rows[ref]
                except KeyError:
                    raise Lacking([ref]) from None
            self._rows[ref] = Row(ref, self.shape(ref.record), self._first_reading(ref), now)
        return self._rows[ref]

    def _first_reading(self, ref: Ref) -> Reading:
        if ref in self.snapshots:
            return self.snapshots[ref]
        touches, watches = self.touches.get(ref, []), self._watches.get(ref, [])
        # A write either touches a row or watches it. More watches than later writes means that one came first.
        if touches and len(watches) <= len(self.writes) - touches[0][0] - len(touches):
            return touches[0][1].before
        if watches:
            return watches[0].before
        if not self.writes:  # the run has done nothing, so it found the row as it is
            return self.scope.rows.get(ref)
        return Unreadable("it was not read before the run's writes")

    def touched(self, record: str) -> Sequence[Ref]:
        return [ref for ref in self.touches if ref.record == record and not self._was_a_wrong_key(ref)]

    def _was_a_wrong_key(self, ref: Ref) -> bool:
        """A refused write to a row that never was touches nothing, and the run could not mend what was said of it."""
        return all(
            self.writes[at].status == "error" and change.before is None and change.after is None
            for at, change in self.touches[ref]
        )

    def candidates(self, record: str, where: JsonObject) -> Sequence[Ref]:
        return [ref for ref in self.known if ref.record == record]

    def is_ours(self, row: Row, path: str) -> bool:
        """Did our writes, between their own reads, move this value? When that cannot be told, they did."""
        touches = self.touches.get(row.ref, [])
        if any(self.writes[at].status in (*UNSETTLED, "unconfirmed") for at, _ in touches):
            return True  # it may have landed after our read
        changes = [*(change for _, change in touches), *self._watches.get(row.ref, [])]
        windows = [Row(row.ref, self.shape(row.ref.record), change.before, change.after) for change in changes]
        if any(isinstance(side, Unreadable) for window in windows for side in (window.before, window.after)):
            return True
        moves = [part for window in windows for part in window.parts if row.item is None or _is_same_item(part, row)]
        olds, news = [_probe(move.before, path) for move in moves], [_probe(move.after, path) for move in moves]
        return None in pair_by_value(olds, news)  # a value that we changed and put back is not ours


def _probe(side: Any, path: str) -> Json:
    return side is not None if path == WHOLE_ROW else value_or_null(side, path)


def _is_same_item(one: Row, other: Row) -> bool:
    first, second = (row.before if row.after is None else row.after for row in (one, other))
    ids = [(as_map(item) or {}).get("id") for item in (first, second)]
    if None in ids:
        return pair_by_value([first], [second], one.shape.ignore) == [0]
    return key_text(ids[0]) == key_text(ids[1]) or same(first, second)
