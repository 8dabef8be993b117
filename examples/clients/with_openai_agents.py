"""One conversation through stategate, with the OpenAI Agents SDK."""

import asyncio
import os
import sys

from agents import Agent, Runner, set_default_openai_api, set_tracing_disabled
from agents.mcp import MCPServerStreamableHttp

from stategate.proxy.client import AsyncClient

set_tracing_disabled(True)  # or the SDK uploads each call's arguments and result
set_default_openai_api("chat_completions")


async def converse(run, model):
    async with MCPServerStreamableHttp({"url": run.url, "headers": run.headers}) as server:
        # The SDK does not give the model a server's instructions, which tell it to call claim_done.
        agent = Agent("Support", instructions=server.session.instructions, model=model, mcp_servers=[server])
        history = []
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await Runner.run(agent, [*history, {"role": "user", "content": line}])
            history = result.to_input_list()
            print(result.final_output, flush=True)


async def main(workflow, customer, model):
    async with AsyncClient(os.environ["STATEGATE_URL"], os.environ["STATEGATE_HOST_TOKEN"]) as stategate:
        run = await stategate.create_run(workflow, context={"customer": customer})
        await converse(run, model)
        verdict = await stategate.verify(run)
    print(f"{run.id}: {verdict}")
    return 0 if verdict else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
