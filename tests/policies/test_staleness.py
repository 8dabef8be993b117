import pytest

from stategate.policies.staleness import changed_since
from stategate.postconditions.records import RecordShape, Ref

BOOKING, GUEST = Ref("booking", 1), Ref("guest", 1)
SHAPES = {"booking": RecordShape(types={"cancelled_at": "timestamp"}), "guest": RecordShape()}
SHOWN = {"total": 5, "note": "a", "stay": {"room": 1}, "legs": [{"price": 1}], "car": None}
READS = [{"record": "booking", "key": 1, "row": SHOWN}, {"record": "guest", "key": 1, "row": {"tier": "gold"}}]


@pytest.mark.parametrize(
    ("field", "change", "is_stale"),
    [
        ("total", {"total": 6}, True),
        ("total", {"note": "b"}, False),
        ("tier", {"note": "b"}, False),
        ("stay.room", {"stay": {"room": 2}}, True),
        ("stay.room", {"note": "b"}, False),
        ("legs.price", {"legs": [{"price": 2}]}, True),
        ("legs.price", {"note": "b"}, False),
        ("car.make.name", {"note": "b"}, False),
        ("cancelled_at", {"note": "b"}, False),
        ("totl", {"total": 6}, True),
        ("stay.rom", {"stay": {"room": 2}}, True),
        ("sty.room", {"stay": {"room": 2}}, True),
        ("totl", {}, False),
    ],
)
def test_stale_on_narrows_only_to_fields_that_a_row_has(field, change, is_stale):
    rows = {BOOKING: SHOWN | change, GUEST: {"tier": "gold"}}
    stale_on = {"booking": [field], "guest": [field]}
    assert changed_since(READS, rows, SHAPES, stale_on) == (BOOKING if is_stale else None)


def test_a_row_that_has_vanished_always_counts():
    assert changed_since(READS, {BOOKING: SHOWN, GUEST: None}, SHAPES, {"booking": ["total"]}) == GUEST
