"""What the MCP front and the upstream client cost, with no guard between them, against a bare relay.

Each relay is a process of its own, in front of one trivial upstream. Linux only: CPU time is read from /proc.
"""

import asyncio
import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import aiohttp
import uvicorn
import uvloop

from tests.wire.clients import headers_for, request, write_config
from tests.wire.processes import python_process
from tests.wire.scripted import MODERN

CALLERS, CALLS, ROUNDS = 32, 1600, 5
PARAMS = {"name": "tool_0", "arguments": {"text": "x" * 64}}


async def respond(send, body):
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


async def upstream(scope, receive, send):
    """Has as many tools as its path says."""
    message = json.loads((await receive())["body"])
    if message["method"] == "tools/call":
        result = {"content": [{"type": "text", "text": message["params"]["arguments"]["text"]}]}
    else:
        count = int(scope["path"].rpartition("/")[2])
        tools = [{"name": f"tool_{n}", "inputSchema": {"type": "object"}} for n in range(count)]
        result = {"supportedVersions": [MODERN], "tools": tools}
    await respond(send, json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode())


async def bare_relay(url):
    session = aiohttp.ClientSession()

    async def app(scope, receive, send):
        headers = {name.decode(): value.decode() for name, value in scope["headers"] if name.startswith(b"mcp-")}
        async with session.post(url, data=(await receive())["body"], headers=headers) as response:
            await respond(send, await response.read())

    return app


async def unguarded_wire(url):
    from stategate.policies.loading import load_policy
    from stategate.proxy.access import LOCAL_AGENT
    from stategate.proxy.catalog import Catalog
    from stategate.proxy.front.http import McpEndpoint
    from stategate.proxy.messages import Caller
    from stategate.proxy.upstreams import Upstreams

    class OpenGate:
        def __init__(self, policy):
            self.policy, self.upstreams = policy, Upstreams(policy.upstreams, policy.limits)
            self.catalog = Catalog(policy, self.upstreams)

        async def admit(self, workflow, bearer):
            return Caller(LOCAL_AGENT, self.policy.workflows[workflow])

        async def call_tool(self, call):
            listed = await self.catalog.find(call.caller.workflow, call.params["name"])
            return (await listed.upstream.request("tools/call", call.params, notify=call.notify)).result

    with tempfile.TemporaryDirectory() as folder:
        return McpEndpoint(OpenGate(load_policy(write_config(Path(folder), {"a": {"url": url}}))), loopback=True)


async def serve(role, url, port):
    app = upstream if role == "upstream" else await {"bare": bare_relay, "wire": unguarded_wire}[role](url)
    config = uvicorn.Config(
        app, port=int(port), interface="asgi3", lifespan="off", log_level="error", proxy_headers=False
    )
    await uvicorn.Server(config).serve()


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def microseconds_a_call(process, url):
    body, headers = json.dumps(request(MODERN, "tools/call", PARAMS)), headers_for(MODERN, "tools/call", PARAMS)

    async def caller(session):
        for _ in range(CALLS // CALLERS):
            async with session.post(f"{url}/w", data=body, headers=headers) as response:
                assert b"x" * 64 in await response.read()

    before = cpu_seconds(process)
    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(caller(session) for _ in range(CALLERS)))
    return (cpu_seconds(process) - before) / CALLS * 1e6


def main():
    with ExitStack() as stack:

        def start(role, url="-"):
            return stack.enter_context(python_process("-m", __spec__.name, role, url))

        _, url = start("upstream")
        relays = {
            "bare relay": start("bare", f"{url}/10"),
            "wire, 10 tools": start("wire", f"{url}/10"),
            "wire, 1000 tools": start("wire", f"{url}/1000"),
        }
        rounds = [{name: uvloop.run(microseconds_a_call(*relays[name])) for name in relays} for _ in range(ROUNDS)]
    for name in relays:
        ratio = median(each[name] / each["bare relay"] for each in rounds)
        print(f"{name:18} {median(each[name] for each in rounds):5.0f} us of CPU a call, {ratio:.2f}x the bare relay")


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:])) if sys.argv[1:] else main()
