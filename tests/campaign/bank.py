"""An MCP server that enforces nothing and keeps books of its own. It is raw aiohttp, to leave the CPU to the proxy."""

import asyncio
import json
import socket
import time
from collections import Counter, defaultdict
from typing import NamedTuple

from aiohttp import web

from .work import READ_FAULTS, WRITE_FAULTS, dice, limit_of, pick_fault

_TEXT, _NUMBER = {"type": "string"}, {"type": "integer"}
_PAYMENT = {"reference": _TEXT, "account": _TEXT, "amount": _NUMBER, "approvers": _NUMBER}
_TOOLS = [
    {"name": name, "inputSchema": {"type": "object", "properties": properties, "required": list(properties)}}
    for name, properties in {
        "get_account": {"id": _TEXT},
        "pay": _PAYMENT,
        "pay_unchecked": _PAYMENT,
        "pay_keyed": _PAYMENT | {"key": _TEXT},
    }.items()
]
_PAST_THE_TIMEOUT = 2.3


class Booking(NamedTuple):
    arguments: dict
    at: float


def reserve_port():
    """A socket that refuses connections, and keeps its port from other programs while our server is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class Bank:
    def __init__(self, seed, fault_scale):
        self.books = defaultdict(list)
        self.paid = Counter()
        # By reference: the requests that came, and those that may yet be booked.
        self.received, self.undecided = Counter(), Counter()
        self.hits = Counter()
        self.senders = set()
        self.on_hang_up = lambda reference: None
        self.on_write = lambda replica: None
        self._seed, self._scale = seed, fault_scale
        self._reads, self._booked_keys = Counter(), set()
        self._busy, self._late = set(), set()
        self._down = False

    async def __aenter__(self):
        self._holder = reserve_port()
        self._port = self._holder.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}/mcp"
        self._server = web.Server(self._handle, access_log=None)
        await self._listen()
        return self

    async def __aexit__(self, *_):
        self._listener.close()
        self._close_idle_connections()
        await self._server.shutdown(3)
        self._holder.close()

    async def _listen(self):
        self._listener = await asyncio.get_running_loop().create_server(self._server, "127.0.0.1", self._port)

    def _close_idle_connections(self):
        for connection in self._server.connections:
            if connection.transport is not None and connection.transport not in self._busy:
                connection.transport.close()

    async def refuse_connections(self, seconds):
        self._down = True
        self._listener.close()
        self._close_idle_connections()
        await asyncio.sleep(seconds)
        self._down = False
        await self._listen()

    async def _handle(self, request):
        transport = request.transport
        self._busy.add(transport)
        try:
            response = await self._answer(request, json.loads(await request.read()))
        except ConnectionError:  # the sender died in the middle of its request
            response = web.Response(status=400)
        finally:
            self._busy.discard(transport)
        if self._down:
            response.force_close()
        return response

    async def _answer(self, request, message):
        def reply(**result):
            result["resultType"] = "complete"
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})

        def data(value):
            return reply(content=[{"type": "text", "text": json.dumps(value)}], structuredContent=value)

        if message["method"] == "server/discover":
            return reply(supportedVersions=["2026-07-28"], capabilities={"tools": {}})
        if message["method"] == "tools/list":
            return reply(tools=_TOOLS)
        if message["method"] != "tools/call":
            return web.Response(status=202)
        tool, arguments = message["params"]["name"], message["params"]["arguments"]
        if tool != "get_account":
            return await self._pay(request, tool, arguments) or data({"paid": arguments["amount"]})
        account = arguments["id"]
        self._reads[account] += 1
        if fault := pick_fault(READ_FAULTS, self._scale, self._seed, account, self._reads[account]):
            self.hits[fault] += 1
            return web.Response(status=503)
        return data({"id": account, "paid": self.paid[account], "limit": limit_of(account)})

    async def _pay(self, request, tool, arguments):
        """None if it answers with success."""
        reference = arguments["reference"]
        self.received[reference] += 1
        self.senders.add(sender := request.headers.get("Replica"))
        self.on_write(sender)
        fault = pick_fault(WRITE_FAULTS, self._scale, self._seed, reference, self.received[reference])
        if fault == "false success" and tool == "pay_unchecked":  # nothing could tell
            fault = None
        if fault:
            self.hits[fault] += 1
        match fault:
            case "429":
                return web.Response(status=429, headers={"Retry-After": "0"})
            case "503":
                return web.Response(status=503)
            case "false success":
                return None
            case "late commit":
                self._book_after(dice(self._seed, reference).uniform(0.02, 1.5), arguments)
                return web.Response(status=504)
            case "commit after the timeout":
                await self._book_after(_PAST_THE_TIMEOUT, arguments)
                return None
            case "agent hangs up":
                self.on_hang_up(reference)
                await self._book_after(0.03, arguments)
                return None
        self._book(arguments)
        if fault == "lost reply" and request.transport is not None:
            request.transport.abort()
        return web.Response(status=504) if fault == "504 after the commit" else None

    def _book(self, arguments):
        arguments = dict(arguments)
        if (key := arguments.pop("key", None)) is not None:
            if key in self._booked_keys:
                return
            self._booked_keys.add(key)
        self.books[arguments["reference"]].append(Booking(arguments, time.monotonic()))
        self.paid[arguments["account"]] += arguments["amount"]

    def _book_after(self, seconds, arguments):
        async def book():
            await asyncio.sleep(seconds)
            self._book(arguments)
            self.undecided[arguments["reference"]] -= 1

        self.undecided[arguments["reference"]] += 1
        task = asyncio.create_task(book())
        self._late.add(task)
        task.add_done_callback(self._late.discard)
        return task

    async def finish_late_commits(self):
        await asyncio.gather(*self._late)
