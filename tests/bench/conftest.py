"""`stategate bench` in this process."""

import json
from typing import NamedTuple

import pytest

from stategate.cli.main import main

from .synthetic import write


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs an action on these lines, as lines.jsonl in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(action, lines, *flags):
        write(tmp_path / "lines.jsonl", lines)
        return Ran(main(["bench", action, "lines.jsonl", *flags]), *capsys.readouterr())

    return run
