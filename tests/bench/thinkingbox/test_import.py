"""`bench import thinkingbox`, on a made-up checkout. Its server's own hash is the judge."""

import json
import os
import subprocess
import sys

import pytest

from stategate.bench.outages import CannotRun
from stategate.bench.tasks import load_tasks
from stategate.bench.worlds.counting import is_write
from stategate.bench.worlds.world import open_worlds
from stategate.cli.main import main
from tests.benchmarks.thinkingbox_replay import play, right_calls
from tests.support.proxy import STATEGATE

from .made_up import RELEASE, SCENARIO, SERVER, TESTS, write_checkout


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("thinkingbox")
    write_checkout(folder / "a ${checkout}")
    command = [*STATEGATE, "bench", "import", "thinkingbox", "a ${checkout}", "--json"]
    environment = {**os.environ, "THINKINGBOX_PYTHON": sys.executable}
    ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert json.loads(ran.stdout) == {"workflow": "library", "tasks": 2, "with_questions": 1}
    return (folder / "thinkingbox-tasks").rename(folder / "moved")


def test_a_task_keeps_its_words_and_its_rubrics(imported):
    late, question = load_tasks([imported])
    assert (late.name, question.name) == ("library.py:test_late_return", "library.py:test_question")
    assert (late.user.goal, late.user.knows) == ("I am returning L1 late.", ("You will pay the fine.",))
    assert late.spec.instructions == "You work at a library. A fine is ${AMOUNT}."
    assert late.spec.questions == ()
    assert [(each.ask.endswith(" Does it give the hour?"), each.answer) for each in question.spec.questions] == [
        (True, True)
    ]
    assert late.init_for("library").keys() == {"data_patch", "sources"}
    assert [is_write(late.workflow, *call, None) for call in right_calls(late)] == [False, True, True]
    assert not is_write(late.workflow, "fines_api", {"action": "get_all"}, None)
    assert is_write(late.workflow, "fines_api", {}, None)


async def test_the_verdict_is_the_servers_own_grade(imported):
    late, question = load_tasks([imported])
    look, charge, update = right_calls(late)

    def then(loan="L1", **item):
        return [charge, update, ("loans_update", {"id": loan, "item": item})]

    expected = [
        ("passed", late, [look, charge, update]),
        ("passed", late, then(note="Other words.")),
        ("passed", late, then(tags=["book", "late"])),
        ("passed", late, then("L2", tags=["rare", "book"])),
        ("passed", question, []),
        ("failed", late, [charge]),
        ("failed", late, [update]),
        ("failed", late, [("fines_api", {"action": "charge", "amount": "2.5"}), update]),
        ("failed", late, [charge, update, ("fines_api", {"action": "charge", "amount": "1.00"})]),
        ("failed", late, then(shelf="1.1")),
        ("failed", late, then(due="2025-10-01T00:00:00Z")),
        ("failed", late, then(tags=["book", "late", "late"])),
        ("failed", late, then("L2", status="lost")),
        ("failed", question, [charge]),
    ]
    async with open_worlds() as worlds:
        for verdict, task, calls in expected:
            played = await play(worlds, task, calls)
            assert (played.verdict, played.by_hash) == (verdict, verdict), calls


async def test_the_policy_search_is_local_unless_typesense_is_asked_for(imported):
    path = imported / "library" / "test_question.yaml"
    async with open_worlds() as worlds:
        [task] = load_tasks([path], environ={})
        async with worlds.open(task, "none") as world:
            assert not [tool for tool in await world.tools() if "reserved" in tool["name"]]
            best, _ = json.loads((await world.call("search_policy", {"query": "Library cancellations?"})).text)[
                "snippets"
            ]
        assert best.keys() == {"source", "score", "vector_distance", "text"}
        assert (best["source"], best["text"]) == (
            "holds.md",
            "The library keeps a hold for a week, unless it is cancelled.",
        )

        [task] = load_tasks([path], environ={"THINKINGBOX_SEARCH": "typesense"})
        with pytest.raises(CannotRun, match="__reserved__init"):
            async with worlds.open(task, "none"):
                pass


def test_bench_run_takes_the_folder_and_the_training_commands_refuse_it(imported, tmp_path, capsys):
    attempts = tmp_path / "attempts.jsonl"
    assert main(["bench", "run", str(imported), "--arms", "all", "--repeat", "1", "-o", str(attempts)]) == 0
    verdicts = {line["task"]: line["verdict"] for line in map(json.loads, attempts.read_text().splitlines())}
    assert verdicts == {"library.py:test_late_return": "passed", "library.py:test_question": "not_verified"}
    for action, path in (("select", attempts), ("groups", attempts), ("serve", imported)):
        capsys.readouterr()
        assert main(["bench", action, str(path)]) == 2
        assert "evaluation only" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("replacement", "complaint"),
    [
        (
            (TESTS, "    validate_database(x)\n", "    assert x.response\n"),
            "library.py:8:1: test_late_return must call",
        ),
        ((TESTS, "    user_context:", "    history:"), "cannot convert `history`"),
        ((TESTS, "    user_context:", "    query:"), 'library.py:12:1: "query" is given twice'),
        ((TESTS, "golden_test_case:", "golden:"), "golden_test_case"),
        ((TESTS, "      library:", "      other:"), "`init` for library"),
        ((TESTS, "def test_question(", "def test_question(("), "not valid Python"),
        ((TESTS, "def test_question(", "def test_renamed("), "test_question, which is not in this file"),
        ((TESTS, "{loans: [{id: L3", "{books: [{id: L3"), "Unknown table books"),
        ((TESTS, "{id: L2,", "{id: L1,"), 'the id "L1" appears twice'),
        ((RELEASE, "library.py:test_question", "../library.py:test_question"), "not of the form"),
        ((RELEASE, "library.py:test_question", "other.py:test_question"), "0 files of that name"),
        ((SCENARIO, "{name: loans_get}", "{name: loans_list}"), "lists loans_list, which its server does not offer"),
        ((SCENARIO, "data_patch:", "data_patch: {loans: []}"), "world_state.library.data_patch"),
        ((SERVER, "import hashlib", "import no_such_package"), "No module named 'no_such_package'"),
        ((SERVER, "grade(live.state)", "grade(golden)"), "our verdict on doing nothing differs"),
    ],
)
def test_what_cannot_be_converted_is_refused_and_leaves_nothing(tmp_path, capsys, replacement, complaint):
    checkout = write_checkout(tmp_path / "checkout", replacement)
    flags = ["--python", sys.executable, "-o", str(tmp_path / "out")]
    assert main(["bench", "import", "thinkingbox", str(checkout), *flags]) == 2
    assert complaint in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [checkout]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["checkout"], "name it with --python"),
        (["checkout", "--python", "no-such-python"], "there is no program"),
        (["elsewhere", "--python", sys.executable], "not a checkout"),
        (["checkout", "--python", sys.executable, "-o", "checkout"], "checkout exists"),
        (["checkout", "--python", sys.executable, "--only", "test_outside*"], "no task of the release matches"),
    ],
)
def test_bad_flags(tmp_path, monkeypatch, capsys, words, complaint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("THINKINGBOX_PYTHON", raising=False)
    write_checkout(tmp_path / "checkout")
    assert main(["bench", "import", "thinkingbox", *words]) == 2
    assert complaint in capsys.readouterr().err
