import json
import random
import sys
from pathlib import Path

import pytest

from stategate.bench.training.parsers import hermes, llama, qwen

TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
VALUES = ["007", "true", " two\nlines ", "</tool_call>", "}; {", "é", "", 7, 1.5, True, [1, "a"], {"a": None}]


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def tagged(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def xml(name, arguments):
    spelled = {key: value if isinstance(value, str | bool) else json.dumps(value) for key, value in arguments.items()}
    inner = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in spelled.items())
    return f"<tool_call>\n<function={name}>\n{inner}</function>\n</tool_call>"


@pytest.mark.parametrize("seed", range(25))
def test_each_parser_reads_back_its_own_format(seed):
    dice = random.Random(seed)
    calls = [
        {"name": f"tool_{n}", "arguments": {f"p{m}": dice.choice(VALUES) for m in range(dice.randint(0, 4))}}
        for n in range(dice.randint(0, 3))
    ]
    schemas = [{key: {"type": TYPES[type(value)]} for key, value in call["arguments"].items()} for call in calls]
    tools = [{"function": {"name": f"tool_{n}", "parameters": {"properties": each}}} for n, each in enumerate(schemas)]
    thought = f"<think>{tagged('no', {})}{xml('no', {})}</think>\n"
    assert hermes(thought + "Sure. " + "\n".join(tagged(**call) for call in calls)) == calls
    assert qwen(thought + "\n".join(xml(**call) for call in calls), tools) == calls
    assert llama("<|python_tag|>" + "; ".join(map(json.dumps, calls)) + "<|eom_id|>") == calls


def test_an_answer_in_json_is_no_call():
    assert llama('{"name": "Ada", "age": 3}') == []


@pytest.mark.parametrize(
    ("parser", "text"),
    [(hermes, '<tool_call>{"name": "a"'), (hermes, "<tool_call>{}}"), (llama, "{'a'}"), (qwen, "<function=a><param")],
)
def test_a_broken_call_is_an_error_and_not_silence(parser, text):
    with pytest.raises(ValueError):
        parser(text)


@pytest.mark.parametrize(
    ("name", "arguments", "differences"),
    [
        ("pay", {"b": [{"c": None}], "a": 1.0}, []),
        ("pay", {"a": "1", "b": [{"c": None}]}, [{"kind": "arguments", "path": "a", "left": 1, "right": "1"}]),
        ("pay", {"a": True, "b": [{"c": None}]}, [{"kind": "arguments", "path": "a", "left": 1, "right": True}]),
        ("pay", {"a": 1, "b": [{}]}, [{"kind": "arguments", "path": "b.0.c", "left": None}]),
        ("pay ", {}, [{"kind": "name", "left": "pay", "right": "pay "}]),
    ],
)
def test_differences_from_what_a_server_recorded(bench, name, arguments, differences):
    recorded = [{"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}]
    lines = [{"output": tagged("pay", {"a": 1, "b": [{"c": None}]}), "tool_calls": recorded}]
    ran = bench("parity", lines, "hermes", "recorded", "--json")
    assert [each for line in ran.lines for each in line["differences"]] == [{"call": 0} | d for d in differences]
    assert ran.code == bool(differences)


def test_the_users_own_parser(bench):
    Path("first_only.py").write_text(
        "from stategate.bench.training.parsers import hermes\n"
        "def parse(text, tools):\n"
        "    print('chatter', tools)\n"
        "    return [hermes(text)[0]]\n"
    )
    lines = [{"output": tagged("a", {})}, {"output": tagged("a", {}) + tagged("b\x9b", {})}, {"output": "Hello."}]
    ran = bench("parity", lines, "hermes", "first_only:parse")
    assert ran.out.splitlines() == [
        'line 2: call 1, name: hermes has "b<U+009B>", first_only:parse has nothing',
        "line 3: hermes parsed it; first_only:parse IndexError: list index out of range",
    ]
    assert (ran.code, "2 of 3" in ran.err) == (1, True)


@pytest.mark.parametrize(
    ("lines", "other", "code"),
    [
        ([{"output": "Hello."}], "qwen", 3),
        ([{"output": "<tool_call><function=a>"}], "qwen", 1),
        ([], "qwen", 2),
        ([{"outptu": ""}], "qwen", 2),
        *[
            ([{"output": ""}], other, 2)
            for other in ("hermes", "qwn", "nowhere:parse", "json:nothing", "json:__name__")
        ],
    ],
)
def test_no_evidence_is_no_agreement(bench, lines, other, code):
    assert bench("parity", lines, "hermes", other).code == code
