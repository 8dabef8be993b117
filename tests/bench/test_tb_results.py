import json
from pathlib import Path

import pytest

from stategate.bench.reporting.tb_results import tb_attempt

TRACEBACK = """AssertionError: the hashes differ

1. Path: tickets[5].status
   Type: value mismatch
   Result:  "solved"
   Golden:  "hold"

2. Path: refunds
   Type: length mismatch
   Result:  1
   Golden:  0

3. Path: refunds[0]
   Type: present in result (missing in golden)
   Result:  null
   Golden:  null
"""


def result(passed, *calls, ending="Sorted. <DONE>", **more):
    messages = [{"T": "Text", "role": "user", "content": "Help."}]
    for name, reply in calls:
        messages.append({"T": "ParallelToolCall", "tool_calls": [{"name": name, "arguments": {}, "id": "same"}]})
        messages.append({"T": "ToolResponse", "name": name, "content": json.dumps(reply), "id": "same"})
    messages.append({"T": "Text", "role": "assistant", "content": ending})
    test = {"result": passed, "reward": float(passed), "tb": "" if passed else TRACEBACK}
    return {"uid": "mine.py:test_move", "messages": messages, "test_result": test, **more}


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        (result(True), "passed"),
        (result(False, finish_reason="agent_limit"), "failed"),
        (result(True, is_system_error=True), "system_error"),
        (result(True, test_result={"result": True, "reward": 1, "is_system_error": True}), "system_error"),
        (result(True, finish_reason="skipped"), "system_error"),
        ({"uid": "u", "messages": []}, "not_verified"),
    ],
)
def test_verdicts(line, verdict):
    assert tb_attempt(line, "m").verdict == verdict


def test_findings_and_errors_that_arrive_as_results():
    error = {"error": "Ticket not found", "tool": "update"}
    attempt = tb_attempt(result(False, ("update", error), ("update", {"id": 1}), ("get", error)), "m", ["upd*"])
    assert [(each.kind, each.record) for each in attempt.findings] == [
        ("wrong_field", "tickets"),
        ("extra_change", "refunds"),
    ]
    assert attempt.findings[0].message == 'tickets[5].status: is "solved", not "hold"'
    counts = attempt.counts
    assert (counts.calls, counts.writes, counts.tool_errors, counts.unrecovered_errors) == (3, 2, 2, 1)
    assert attempt.last_call_failed and attempt.claimed_done
    assert not tb_attempt(result(False, ending="Anything else?"), "m").claimed_done


def test_a_file_is_recognised_priced_and_named(bench):
    Path("prices.json").write_text('{"big": {"input": 2, "cached": 1, "output": 10}}')
    usage = [{"input_tokens": 500, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 100}}] * 2
    lines = [result(passed, ("update", {"id": 1}), usage=usage) for passed in (True, False)]
    [plain] = bench("report", lines, "--json").lines
    assert (plain["model"], plain["pass_at_1"], plain["looked_clean"], plain["cost"]) == ("lines", 0.5, None, None)
    [full] = bench(
        "report", lines, "--json", "--tb-model", "big", "--prices", "prices.json", "--tb-writes", "a,update"
    ).lines
    assert (full["model"], full["looked_clean"], full["cost_per_success"]) == ("big", 1, 0.0056)
