"""A lending library with the ways of a ThinkingBox server. It is copied into the made-up checkout, and run there."""

import hashlib
import json
from copy import deepcopy
from importlib import import_module
from types import SimpleNamespace
from typing import Literal

from mcp.server.mcpserver import MCPServer

toolkit = import_module("library.utils.sandbox_tools_system")
server = MCPServer("library", log_level=None)
UNSTABLE = {"loans": ("note",), "fines": ()}
live = SimpleNamespace(state=None, initial=None, golden=(), index=None)


def update(state, id, item):
    next(row for row in state["loans"] if row["id"] == id).update(item)


def fine(state, action, amount=""):
    if action == "charge":
        state["fines"].append({"amount": amount})


WRITES = {"loans_update": update, "fines_api": fine}


@server.tool()
async def loans_get(id: str) -> str:
    return json.dumps([row for row in live.state["loans"] if row["id"] == id])


@server.tool()
async def loans_update(id: str, item: dict) -> str:
    return json.dumps({"updated": update(live.state, id, item) or id})


@server.tool()
async def fines_api(action: Literal["get_all", "charge"], amount: str = "") -> str:
    fine(live.state, action, amount)
    return json.dumps({"fines": live.state["fines"]})


@server.tool()
async def search_policy(query: str) -> str:
    live.index.set_allowed_search_sources([])
    return json.dumps({"snippets": live.index.universal_search_with_full_text(query, keywords=[])[:2]})


@server.tool(name="__reserved__init")
async def init(config: dict) -> str:
    if unknown := config["data_patch"].keys() - UNSTABLE.keys():
        return json.dumps({"status": "error", "message": f"Unknown table {min(unknown)}"})
    if config.get("sources"):
        live.index = toolkit.TypesenseIndex(collection_name="policy", read_only=False)
        for source in config["sources"]:
            live.index.add_source(source)
    live.state = {"loans": [], "fines": []} | config["data_patch"]
    live.initial = deepcopy(live.state)
    live.golden = config.get("golden_test_case", {}).get("tool_interactions", ())
    return "{}"


def grade(state):
    stable = [
        {name: sorted(value) if isinstance(value, list) else value for name, value in row.items() if name not in left}
        for table, left in UNSTABLE.items()
        for row in state[table]
    ]
    return hashlib.sha256(json.dumps(stable, sort_keys=True).encode()).hexdigest()


@server.tool(name="__reserved__geteffects")
async def geteffects() -> str:
    golden = deepcopy(live.initial)
    for call in live.golden:
        if call["tool"] in WRITES:
            WRITES[call["tool"]](golden, **call["parameters"])
    states = {"initial_db_state": live.initial, "result_db_state": live.state, "golden_db_state": golden}
    return json.dumps(states | {"result_db_hash": grade(live.state), "golden_db_hash": grade(golden)})


def initialize_sandbox_system():
    return SimpleNamespace(db=SimpleNamespace(_model_cls_to_stem={left: table for table, left in UNSTABLE.items()}))


mcp = SimpleNamespace(run=lambda transport, show_banner: server.run(transport))
