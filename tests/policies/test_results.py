"""Rows, out of what the official SDK really sends for each kind of return value."""

import asyncio
import json
from typing import Any

import pytest
from mcp.server.mcpserver import MCPServer

from stategate.policies.linting.records import result_shape
from stategate.policies.results import result_row, result_variable

ROW = {"id": 1, "amount": "5.00"}
UNANNOTATED = object()


def sent(value, annotation):
    async def tool():
        return value

    if annotation is not UNANNOTATED:
        tool.__annotations__["return"] = annotation
    server = MCPServer("rows")
    server.add_tool(tool)
    return asyncio.run(server.call_tool("tool", {})).model_dump(by_alias=True, exclude_unset=True, mode="json")


@pytest.mark.parametrize("annotation", [UNANNOTATED, dict[str, Any] | None])
@pytest.mark.parametrize("row", [ROW, None, {"result": ROW}])
def test_a_row_or_none(row, annotation):
    assert result_row(sent(row, annotation), many=False) == row


@pytest.mark.parametrize("annotation", [UNANNOTATED, list[dict[str, Any]]])
@pytest.mark.parametrize("length", [0, 1, 2])
def test_a_list_of_any_length(length, annotation):
    assert (result_row(sent([ROW] * length, annotation), many=True) or []) == [ROW] * length


@pytest.mark.parametrize("other", [{"items": [], "total": 0}, {"id": 1, "items": [ROW]}, {"message": "None yet"}])
def test_a_map_that_is_no_row_is_not_made_a_list(other):
    assert result_row(sent(other, UNANNOTATED), many=True) == other


def test_json_returned_as_text():
    result = sent(json.dumps(ROW), str)
    assert result_row(result, many=False) == ROW
    assert result_variable(result) == ROW | {"result": json.dumps(ROW)}


@pytest.mark.parametrize(("value", "annotation"), [("hello", str), ("null", str), (7, int)])
def test_a_plain_value_keeps_its_wrapper(value, annotation):
    result = sent(value, annotation)
    assert result_row(result, many=False) == result_variable(result) == {"result": value}


def test_an_envelope_of_the_tools_own_is_kept():
    result = sent({"result": ROW}, dict[str, Any])
    assert result_row(result, many=False) == result_variable(result) == {"result": ROW}


def test_lint_does_not_take_a_wrapper_for_the_row():
    def shape(field):
        return result_shape({"outputSchema": {"type": "object", "properties": {field: {"type": "string"}}}})

    assert shape("result") is None
    assert list(shape("status").outline.names) == ["status"]
