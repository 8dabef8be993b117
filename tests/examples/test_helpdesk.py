import socket
import subprocess
import sys
from contextlib import closing

import pytest
from mcp import Client

from stategate.examples.helpdesk.database import Database
from stategate.examples.helpdesk.server import create_server
from stategate.examples.helpdesk.stage import CONFIG
from tests.support.proxy import Proxy
from tests.support.waiting import eventually

ORDER = {"id": "O-1", "customer_id": "C-101", "item": "Toaster", "total": 30, "address": "1 Test Lane"}


@pytest.fixture
def database():
    with closing(Database(":memory:")) as opened:
        yield opened


async def call(server, tool, **arguments):
    async with Client(server) as client:
        return await client.call_tool(tool, arguments)


async def test_the_bare_server_enforces_nothing(database):
    server = create_server(database)
    for _ in range(2):
        await call(server, "issue_refund", purchase_id="O-2001", amount=9999)
    await call(server, "cancel_order", id="O-2003")
    await call(server, "delete_customer", id="C-101")
    assert [row["id"] for row in database.rows("refunds", amount=9999)] == ["R-5002", "R-5003"]
    assert database.rows("orders", id="O-2003")[0]["status"] == "cancelled"
    assert database.rows("customers", id="C-101") == []


@pytest.mark.parametrize("rows", [[ORDER], {"O-1": {name: ORDER[name] for name in ORDER.keys() - {"id"}}}])
async def test_a_benchmark_sets_the_state_and_reads_the_effects(database, rows):
    server = create_server(database)
    await call(server, "__reserved__init", config={"state": {"orders": rows}})
    await call(server, "cancel_order", id="O-1")
    effects = (await call(server, "__reserved__geteffects")).structured_content
    for name, status in (("initial_db_state", "processing"), ("result_db_state", "cancelled")):
        assert {table: rows for table, rows in effects[name].items() if rows} == {
            "orders": [ORDER | {"status": status}]
        }
    await call(server, "__reserved__teardown")
    assert not any(database.state().values())


async def test_a_patch_is_laid_over_the_sample_rows(database):
    expected = database.state()
    expected["orders"][0]["total"] = 5
    expected["orders"].append(ORDER | {"status": "processing"})
    server = create_server(database)
    await call(server, "delete_customer", id="C-101")
    await call(server, "__reserved__init", config={"data_patch": {"orders": [{"id": "O-2001", "total": 5}, ORDER]}})
    assert database.state() == expected


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"orders": [ORDER]}, "Extra inputs"),
        ({"state": {"order": [ORDER]}}, "no table 'order'"),
        ({"state": {"orders": [ORDER | {"colour": "red"}]}}, "no column 'colour'"),
        ({"state": {"orders": [{"item": "Toaster"}]}}, "has no id"),
        ({"data_patch": {"orders": [{"id": "O-9"}]}}, "orders.customer_id"),
    ],
)
async def test_a_bad_state_is_named_and_changes_nothing(database, config, words):
    before = database.state()
    result = await call(create_server(database), "__reserved__init", config=config)
    assert result.is_error
    assert words in result.content[0].text
    assert database.state() == before


async def test_it_serves_http():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-m", "stategate.examples.helpdesk", "--port", str(port)]) as process:
        try:
            await eventually(is_listening, 90)
            result = await call(f"http://127.0.0.1:{port}/mcp", "get_order", id="O-2001")
        finally:
            process.terminate()
    assert result.structured_content["total"] == 745


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("helpdesk")
    variables = {"HELPDESK_PYTHON": sys.executable, "HELPDESK_DATABASE": str(folder / "desk.db")}
    with closing(Database(folder / "desk.db")) as database, Proxy(folder, CONFIG.read_text(), **variables) as proxy:
        yield proxy, database


@pytest.fixture
def agent(guarded):
    return guarded[0].agent("helpdesk", token=None)


async def test_the_workflow_hides_only_what_it_means_to(agent, database):
    async with Client(create_server(database)) as client:
        every_tool = {tool.name for tool in (await client.list_tools()).tools}
    hidden = every_tool - (await agent.tools()).keys()
    assert hidden == {"delete_customer", "__reserved__init", "__reserved__geteffects", "__reserved__teardown"}
    for tool in hidden:
        assert (await agent.call(tool)).error["code"] == -32602


@pytest.mark.parametrize(
    ("tool", "arguments", "table"),
    [
        ("modify_booking", {"id": "B-1003", "check_out": "2030-06-06", "room_type": None}, "bookings"),
        ("set_special_request", {"id": "B-1003", "special_request": "High floor"}, "bookings"),
        ("change_address", {"id": "O-2002", "address": "8 Sample Road"}, "orders"),
        ("create_ticket", {"customer_id": "C-101", "subject": "Where is it?", "order_id": "O-2004"}, "tickets"),
        ("update_ticket", {"id": "T-3003", "status": "solved", "note": "Refunded"}, "tickets"),
        ("issue_refund", {"purchase_id": "O-2002", "amount": 59.9}, "refunds"),
    ],
)
async def test_a_right_write_lands_and_is_done(guarded, agent, tool, arguments, table):
    assert (await agent.call(tool, **arguments)).status == "ok"
    assert len(guarded[1].rows(table, **{name: value for name, value in arguments.items() if value})) == 1
    assert (await agent.claim()).data["verdict"] == "passed"


@pytest.mark.parametrize(
    ("tool", "arguments", "status", "why"),
    [
        ("cancel_booking", {"id": "B-1003"}, "held", "irreversible"),
        ("modify_booking", {"id": "B-1004", "room_type": "suite"}, "denied", "only-confirmed-bookings-change"),
        ("cancel_order", {"id": "O-2001"}, "denied", "orders-change-only-before-they-ship"),
        ("issue_refund", {"purchase_id": "B-1004", "amount": 120.01}, "denied", "never-refund-more-than-was-paid"),
        ("issue_refund", {"purchase_id": "O-2003", "amount": -1}, "denied", "never-refund-more-than-was-paid"),
        ("issue_refund", {"purchase_id": "O-2001", "amount": 745}, "held", "manager-approves-large-refunds"),
        ("modify_booking", {"id": "B-9", "room_type": "suite"}, "error", "not_found"),
        ("issue_refund", {"purchase_id": "O-9", "amount": 1}, "error", "not_found"),
    ],
)
async def test_a_wrong_write_changes_nothing(guarded, agent, tool, arguments, status, why):
    before = guarded[1].state()
    reply = await agent.call(tool, **arguments)
    assert (reply.status, reply.outcome.get("rule") or reply.outcome["class"]) == (status, why)
    assert guarded[1].state() == before
