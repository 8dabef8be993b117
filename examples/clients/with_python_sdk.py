"""One conversation through stategate, with the official MCP SDK and a plain loop over a Chat Completions API."""

import asyncio
import json
import os
import sys

from mcp import Client, MCPError
from mcp.client.oauth import BearerAuth
from openai import AsyncOpenAI

from stategate.proxy.client import AsyncClient


async def use_tool(client, call):
    try:
        result = await client.call_tool(call.function.name, json.loads(call.function.arguments))
    except (MCPError, ValueError) as error:  # such as a tool that this workflow does not have, or broken JSON
        return str(error)
    # Every text block, of errors too: they say why a call was denied or held, and what to do next.
    return "\n".join(block.text for block in result.content if block.type == "text")


async def converse(run, model):
    # MCP_MODE=legacy uses the handshake of 2025-11-25.
    async with Client(run.url, auth=BearerAuth(run.token), mode=os.environ.get("MCP_MODE", "auto")) as client:
        print(f"MCP {client.protocol_version}", file=sys.stderr)
        tools = [
            {
                "type": "function",
                "function": {"name": tool.name, "description": tool.description or "", "parameters": tool.input_schema},
            }
            for tool in (await client.list_tools()).tools
        ]
        chat, messages = AsyncOpenAI().chat.completions, [{"role": "system", "content": client.instructions or ""}]
        while line := await asyncio.to_thread(sys.stdin.readline):
            messages.append({"role": "user", "content": line})
            while True:
                said = (await chat.create(model=model, messages=messages, tools=tools)).choices[0].message
                messages.append(said)
                if not said.tool_calls:
                    break
                for call in said.tool_calls:
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": await use_tool(client, call)})
            print(said.content, flush=True)


async def main(workflow, customer, model):
    async with AsyncClient(os.environ["STATEGATE_URL"], os.environ["STATEGATE_HOST_TOKEN"]) as stategate:
        run = await stategate.create_run(workflow, context={"customer": customer})
        await converse(run, model)
        verdict = await stategate.verify(run)
    print(f"{run.id}: {verdict}")
    return 0 if verdict else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
