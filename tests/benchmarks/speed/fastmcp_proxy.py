"""FastMCP's proxy in its quickest form: one connected client, plain JSON, no log. Run as: `URL PORT`."""

import logging
import sys

import uvloop
from fastmcp import Client
from fastmcp.server import create_proxy


async def serve(url, port):
    async with Client(url) as client:
        await create_proxy(client).run_http_async(
            host="127.0.0.1",
            port=int(port),
            stateless_http=True,
            json_response=True,
            show_banner=False,
            log_level="error",
            uvicorn_config={"access_log": False, "timeout_keep_alive": 75},
        )


if __name__ == "__main__":
    logging.disable(logging.INFO)
    uvloop.run(serve(*sys.argv[1:]))
