"""One conversation through stategate, with pydantic-ai."""

import asyncio
import os
import sys

from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset

from stategate.proxy.client import AsyncClient


async def converse(run, model):
    # By default, a tool's second error in a row ends the agent's run, and a denial or a hold counts as one.
    toolset = MCPToolset(run.url, headers=run.headers, tool_error_behavior="failed", include_instructions=True)
    async with Agent(f"openai-chat:{model}", toolsets=[toolset]) as agent:
        history = []
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await agent.run(line, message_history=history)
            history = result.all_messages()
            print(result.output, flush=True)


async def main(workflow, customer, model):
    async with AsyncClient(os.environ["STATEGATE_URL"], os.environ["STATEGATE_HOST_TOKEN"]) as stategate:
        run = await stategate.create_run(workflow, context={"customer": customer})
        await converse(run, model)
        verdict = await stategate.verify(run)
    print(f"{run.id}: {verdict}")
    return 0 if verdict else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
