"""The help desk's tables. Ids come from counters and no row holds a clock, so the same calls give the same state."""

import json
import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

Row: TypeAlias = dict[str, Any]
State: TypeAlias = Mapping[str, list[Row] | dict[str, Row]]

_TABLES = {
    "customers": "email text not null, tier text not null default 'standard'",
    "bookings": """
        customer_id text not null, hotel text not null, room_type text not null, check_in text not null,
        check_out text not null, total real not null, status text not null default 'confirmed',
        channel text not null default 'direct', special_request text, times_changed integer not null default 0""",
    "orders": """
        customer_id text not null, item text not null, total real not null, address text not null,
        status text not null default 'processing'""",
    "deliveries": "order_id text not null unique, status text not null, due text, exception text",
    "tickets": """
        customer_id text not null, subject text not null, status text not null default 'open',
        priority text not null default 'normal', booking_id text, order_id text, note text""",
    "refunds": "purchase_id text not null, amount real not null, reason text",
}


def sample_state() -> State:
    return json.loads(Path(__file__).with_name("state.json").read_text(encoding="utf-8"))


class Database:
    """A new one starts with the sample rows."""

    def __init__(self, path: str | Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.row_factory = sqlite3.Row
        is_new = not self._db.execute("select 1 from sqlite_master").fetchone()
        for table, columns in _TABLES.items() if is_new else ():
            self._db.execute(f"create table {table} (id text primary key not null, {columns})")
        self._columns = {
            table: [column[0] for column in self._db.execute(f"select * from {table} limit 0").description]
            for table in _TABLES
        }
        if is_new:
            self.load(sample_state())

    def close(self) -> None:
        self._db.close()

    def rows(self, table: str, **equal: object) -> list[Row]:
        where = " and ".join(f"{column} = :{column}" for column in equal) or "1"
        return [dict(row) for row in self._db.execute(f"select * from {table} where {where} order by rowid", equal)]

    def state(self) -> dict[str, list[Row]]:
        return {table: self.rows(table) for table in _TABLES}

    def add(self, table: str, prefix: str, **fields: object) -> Row:
        """The new row, whose id is the prefix and the next number."""
        numbers = (row["id"].removeprefix(prefix) for row in self.rows(table))
        key = f"{prefix}{max((int(each) for each in numbers if each.isdecimal()), default=0) + 1}"
        with self._db:
            self._insert(table, {"id": key, **fields})
        return self.rows(table, id=key)[0]

    def update(self, table: str, key: str, **fields: object) -> Row:
        """A field given as None is left as it is."""
        assignments = ", ".join(f"{column} = coalesce(:{column}, {column})" for column in fields)
        with self._db:
            self._db.execute(f"update {table} set {assignments} where id = :id", {"id": key, **fields})
        return self.rows(table, id=key)[0]

    def delete(self, table: str, key: str) -> None:
        with self._db:
            self._db.execute(f"delete from {table} where id = ?", [key])

    def load(self, state: State, patch: State | None = None) -> None:
        """Replaces every row with `state`, then lays `patch` over it by id. On ValueError, nothing has changed."""
        try:
            with self._db:
                for table in _TABLES:
                    self._db.execute(f"delete from {table}")
                for (table, _), row in _merged(state, patch or {}).items():
                    self._insert(table, row)
        except (sqlite3.Error, OverflowError) as error:
            raise ValueError(str(error)) from None

    def _insert(self, table: str, row: Row) -> None:
        if unknown := sorted(row.keys() - self._columns[table]):
            raise ValueError(f"{table} has no column {unknown[0]!r}; it has {', '.join(self._columns[table])}")
        self._db.execute(f"insert into {table} ({', '.join(row)}) values (:{', :'.join(row)})", row)


def _merged(*states: State) -> dict[tuple[str, str], Row]:
    merged: dict[tuple[str, str], Row] = {}
    for state in states:
        for table, rows in state.items():
            if table not in _TABLES:
                raise ValueError(f"there is no table {table!r}; there are {', '.join(_TABLES)}")
            for row in rows if isinstance(rows, list) else [{"id": key, **row} for key, row in rows.items()]:
                if row.get("id") is None:
                    raise ValueError(f"a row of {table} has no id")
                merged.setdefault((table, str(row["id"])), {}).update(row)
    return merged
