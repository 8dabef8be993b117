"""`python -m stategate.examples.helpdesk`"""

import argparse
import sqlite3
from contextlib import closing, suppress

from .database import Database
from .server import create_server


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m stategate.examples.helpdesk", description="A help-desk MCP server that enforces no policy."
    )
    parser.add_argument("--database", default=":memory:", metavar="FILE", help="a SQLite file (default: in memory)")
    parser.add_argument("--port", type=int, help="serve http://127.0.0.1:PORT/mcp, not standard input and output")
    arguments = parser.parse_args()
    if arguments.port is not None and not 0 < arguments.port < 2**16:
        parser.error("--port must be from 1 to 65535")
    try:
        database = Database(arguments.database)
    except sqlite3.Error as error:
        parser.error(f"cannot use {arguments.database}: {error}")
    with closing(database), suppress(KeyboardInterrupt):
        server = create_server(database)
        if arguments.port is None:
            server.run()
        else:
            print(f"The help desk is starting on http://127.0.0.1:{arguments.port}/mcp", flush=True)
            server.run("streamable-http", port=arguments.port, json_response=True, stateless_http=True)


if __name__ == "__main__":
    main()
