"""`stategate check`: hold two states against a file of assertions, or write that file from them."""

import argparse
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from pathlib import Path

from ..policies.documents import Invalid, Problem, load_json, load_yaml, read_text
from ..postconditions import MalformedInput, derive
from ..postconditions.assertions import Place, place_text
from ..postconditions.jsontext import Json, JsonObject, dump_bytes, dumps, loads
from ..postconditions.language import Language
from ..postconditions.offline import States, check_states
from ..postconditions.values import as_instant, as_map, suggestion
from .shared import FAILED_CHECK, NOT_VERIFIED, SUCCESS, CommandError, add_json_flag, print_json

_EXIT_CODES = {"passed": SUCCESS, "failed": FAILED_CHECK}
_GAP = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("assertions", nargs="?", type=Path, metavar="ASSERTIONS", help="a YAML or JSON file")
    task.add_argument("--derive", action="store_true", help="print the assertions that demand exactly this change")
    parser.add_argument("--before", type=Path, required=True, metavar="STATE", help="JSON: {table: {key: row}}")
    parser.add_argument("--after", type=Path, required=True, metavar="STATE")
    parser.add_argument(
        "--ignore", action="append", default=[], metavar="TABLE.FIELD", help="with --derive: a field that may change"
    )
    parser.add_argument("-c", "--config", type=Path, metavar="FILE", help="take records and types from this config")
    parser.add_argument("--workflow", metavar="NAME", help="with -c: take this workflow's lets too")
    parser.add_argument("--context", type=_context, metavar="JSON", help="`context` in expressions")
    parser.add_argument("--now", type=_now, metavar="TIME", help="`now` in expressions; default: the clock")
    add_json_flag(parser)


def _context(text: str) -> JsonObject:
    with suppress(ValueError):
        if (context := as_map(loads(text))) is not None:
            return context
    raise argparse.ArgumentTypeError("expected a JSON object")


def _now(text: str) -> datetime:
    if (instant := as_instant(text)) is None:
        raise argparse.ArgumentTypeError("expected a time such as 2025-10-01T13:00:00Z")
    return instant


def run(arguments: argparse.Namespace) -> int:
    if arguments.ignore and not arguments.derive:
        raise CommandError("--ignore goes with --derive; to check, put `ignore` in the file of assertions")
    if arguments.config and arguments.derive:
        raise CommandError("--derive works on tables, and takes no config")
    if arguments.workflow and not arguments.config:
        raise CommandError("--workflow needs -c FILE")
    try:
        return _derive(arguments) if arguments.derive else _check(arguments)
    except MalformedInput as error:
        problems = (_placed(getattr(arguments, str(place[0])), place, message) for place, message in error.problems)
        raise CommandError(str(Invalid(problems))) from None


def _check(arguments: argparse.Namespace) -> int:
    assertions = load_yaml(arguments.assertions).data
    language = _language(arguments.config, arguments.workflow) if arguments.config else Language({})
    states = States(_state(arguments.before), _state(arguments.after))
    verdict = check_states(assertions, states, language, arguments.context, arguments.now)
    if arguments.json:
        print_json(verdict.to_json())
    else:
        print(verdict)
    return _EXIT_CODES.get(verdict.verdict, NOT_VERIFIED)


def _language(config: Path, workflow: str | None) -> Language:
    # Only now: the loader brings in libraries that a plain check has no use for.
    policy = import_module("..policies.loading", __package__).load_policy(config, secrets=False)
    if workflow and workflow not in policy.workflows:
        raise CommandError(f'{config} has no workflow "{workflow}"{suggestion(workflow, policy.workflows)}')
    return policy.workflows[workflow].language if workflow else policy.language


def _derive(arguments: argparse.Namespace) -> int:
    ignore: dict[str, list[str]] = {}
    for entry in arguments.ignore:
        table, _, field = entry.partition(".")
        if not table or not field:
            raise CommandError(f'--ignore takes TABLE.FIELD, not "{entry}"')
        ignore.setdefault(table, []).append(field)
    file = derive(_state(arguments.before), _state(arguments.after), ignore)
    if arguments.json:
        print_json(file)
        return SUCCESS
    # YAML with JSON for its values: a line an assertion, and no value that a reader could take for another.
    print("exact: true")
    if ignore:
        print(f"ignore: {dumps(ignore)}")
    print("expect:" if file["expect"] else "expect: []")
    for assertion in file["expect"]:
        print(f"  - {dumps(assertion)}")
    return SUCCESS


def _is_yaml(path: Path) -> bool:
    return not {".yaml", ".yml"}.isdisjoint(path.suffixes)


def _state(path: Path) -> Json:
    if _is_yaml(path):
        return load_yaml(path).data
    text = read_text(path)
    try:
        state = loads(text)
    except ValueError:
        return load_json(path)  # which says where
    if repeat := _repeated_key(text, 0, len(text), state):
        raise Invalid([_problem_at(path, text, repeat[1], f'the key "{repeat[0]}" appears twice in one object')])
    return state


def _repeated_key(text: str, start: int, end: int, value: Json) -> tuple[str | int, int] | None:
    """A repeated key would hide a row. Parsing drops one of the two, and so some quotes, which are cheap to count."""
    if text.count('"', start, end) + text.count("\\u0022", start, end) == dump_bytes(value).count(b'"'):
        return None
    seen: set[str | int] = set()
    for step, at, until, member in _members(text, start):
        if step in seen:
            return step, at
        seen.add(step)
        if repeat := _repeated_key(text, at, until, member):
            return repeat
    return None


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int, Json]]:
    """The name or index, start, end and value of each member of the valid JSON at `start`."""

    def skip(at: int) -> int:
        gap = _GAP.match(text, at)
        return gap.end() if gap else at

    at = skip(start)
    opening, at, index = text[at], skip(at + 1), 0
    while opening in "{[" and text[at] not in "}]":
        step: str | int = index
        if opening == "{":
            step, at = _DECODER.raw_decode(text, at)
            at = skip(at)
        value, end = _DECODER.raw_decode(text, at)
        yield step, at, end, value
        at, index = skip(end), index + 1


def _placed(path: Path, place: Place, message: str) -> Problem:
    inner = place[1:]
    if place[0] == "assertions" or _is_yaml(path):
        return load_yaml(path).problem(inner, message, at_key=message.startswith("unknown key"))
    text, at = read_text(path), 0
    for step in inner:
        at = next((start for name, start, _, _ in _members(text, at) if name == step), at)
    return _problem_at(path, text, at, f"{place_text(inner)}: {message}" if inner else message)


def _problem_at(path: Path, text: str, at: int, message: str) -> Problem:
    return Problem(str(path), text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at), message)
