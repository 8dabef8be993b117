"""One conversation through stategate, with LangChain."""

import asyncio
import os
import sys

from fastmcp.client.transports import StreamableHttpTransport
from langchain.agents import create_agent
from langchain.mcp import MCPAdapter

from stategate.proxy.client import AsyncClient


async def converse(run, model):
    async with MCPAdapter(StreamableHttpTransport(run.url, headers=run.headers)) as adapter:
        # LangChain does not give the model a server's instructions, which tell it to call claim_done.
        agent = create_agent(f"openai:{model}", await adapter.list_tools(), system_prompt=adapter.client.instructions)
        history = []
        while line := await asyncio.to_thread(sys.stdin.readline):
            history = (await agent.ainvoke({"messages": [*history, {"role": "user", "content": line}]}))["messages"]
            print(history[-1].text, flush=True)


async def main(workflow, customer, model):
    async with AsyncClient(os.environ["STATEGATE_URL"], os.environ["STATEGATE_HOST_TOKEN"]) as stategate:
        run = await stategate.create_run(workflow, context={"customer": customer})
        await converse(run, model)
        verdict = await stategate.verify(run)
    print(f"{run.id}: {verdict}")
    return 0 if verdict else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
