"""`stategate classify`: the class of each recorded result, and the evidence that decided it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..policies.classify import classify
from ..policies.documents import read_json_lines
from ..policies.error_matches import ErrorMatch
from ..policies.outcomes import Outcome
from ..policies.results import as_object, as_result
from ..postconditions.jsontext import Json, JsonObject, dumps
from .shared import SUCCESS, CommandError, add_json_flag, print_json

if TYPE_CHECKING:
    from ..policies.policy import Policy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results", type=Path, metavar="RESULTS.jsonl", help="a line a call, with `result` or `rpc_error`"
    )
    parser.add_argument("-c", "--config", type=Path, metavar="FILE", help="also apply this config's `errors`")
    add_json_flag(parser)


def run(arguments: argparse.Namespace) -> int:
    policy = _load(arguments.config) if arguments.config else None
    for number, row in read_json_lines(arguments.results):
        try:
            outcome = recorded_outcome(row)
        except ValueError as error:
            raise CommandError(f"{arguments.results}:{number}:1: {error}") from None
        found = classify(outcome, _matches(policy, row) if policy else ())
        if arguments.json:
            print_json({"class": found.error_class, "evidence": found.evidence})
        else:
            print(f"{number:>4}  {found.error_class:<17}  {found.evidence}")
    return SUCCESS


def recorded_outcome(line: Json) -> Outcome:
    """Raises ValueError for a line that records no outcome."""
    row = as_object(line)
    error, status = row.get("rpc_error"), row.get("http_status")
    if error is not None and not isinstance(error, dict):
        raise ValueError("`rpc_error` must be an object with `code` and `message`")
    if status is not None and not (isinstance(status, int) and 100 <= status <= 599):
        raise ValueError("`http_status` must be a whole number from 100 to 599")
    if error is not None:
        return Outcome(rpc_error=row["rpc_error"], http_status=status)
    if status is not None and status >= 300:
        body = row.get("result") or ""
        return Outcome(http_status=status, detail=body if isinstance(body, str) else dumps(body))
    if "result" not in row:
        raise ValueError("a line must be an object with `result`, `rpc_error` or an `http_status` of 300 or more")
    return Outcome(result=as_result(row["result"]), http_status=status)


def _load(path: Path) -> "Policy":
    from ..policies.loading import load_policy  # slow to import, and needed only with a config

    return load_policy(path, secrets=False)


def _matches(policy: "Policy", row: JsonObject) -> list[ErrorMatch]:
    """Those of the row's tool, then those of its upstream, if the row or the config says which that is."""
    name = row.get("tool")
    matches: list[ErrorMatch] = []
    upstreams: set[str] = set()
    for workflow in policy.workflows.values():
        for tool in workflow.tools.values():
            if name in (tool.name, tool.upstream_name):
                matches += tool.errors
                upstreams.update([tool.upstream] if tool.upstream else workflow.upstreams)
    candidates = {str(row["upstream"])} if "upstream" in row else upstreams or set(policy.upstreams)
    if len(candidates) == 1 and (upstream := policy.upstreams.get(candidates.pop())):
        matches += upstream.errors
    return matches
