"""Stands between a replica and PostgreSQL, and counts what passes, by the wire protocol."""

import asyncio
import time
from collections import Counter
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self._port = port
        self.counts = Counter()
        self.most_connections = self._connections = 0

    async def serve(self, client_reader, client_writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
        session = _Session(self.counts)
        self._connections += 1
        self.most_connections = max(self.most_connections, self._connections)
        await asyncio.gather(
            _pass_on(client_reader, server_writer, session.sent),
            _pass_on(server_reader, client_writer, session.answered),
        )
        self._connections -= 1


async def _pass_on(reader, writer, watch):
    with suppress(ConnectionError):
        while data := await reader.read(256 * 1024):
            writer.write(data)
            watch(data)
    writer.close()


class _Session:
    def __init__(self, counts):
        self._counts = counts
        # Only the first message has no byte for its type.
        self._unread = b"\0"
        self._statements = {}
        self._syncs = self._asked_for_chain = self._ending = False
        self._has_chain_since = None

    def sent(self, data):
        self._counts["bytes"] += len(data)
        self._unread += data
        while len(self._unread) >= 5 and len(self._unread) >= (end := 1 + int.from_bytes(self._unread[1:5])):
            self._take(self._unread[:1], self._unread[5:end].split(b"\0", 2))
            self._unread = self._unread[end:]

    def _take(self, kind, texts):
        if kind == b"P":  # parse: a statement's name and text
            self._statements[texts[0]] = texts[1]
        elif kind == b"B":  # bind: a portal's name and a statement's
            self._run(self._statements[texts[1]])
        elif kind == b"Q":  # a simple query
            self._run(texts[0])
        if kind in (b"Q", b"S"):  # each ends with the client waiting
            self._counts["round trips"] += 1
            self._counts["chain trips"] += self._has_chain_since is not None

    def _run(self, sql):
        if sql.startswith(b"BEGIN"):
            self._syncs = b"READ ONLY" not in sql and b"synchronous_commit" not in sql
        elif sql.startswith((b"COMMIT", b"ROLLBACK")):
            self._counts["synced commits"] += self._syncs and sql.startswith(b"COMMIT")
            self._ending = True
        elif b"FROM chain_head" in sql and b"FOR UPDATE" in sql:
            self._asked_for_chain = True

    def answered(self, data):
        self._counts["bytes"] += len(data)
        if self._ending:
            if self._has_chain_since is not None:
                self._counts["chain seconds"] += time.perf_counter() - self._has_chain_since
            self._has_chain_since, self._asked_for_chain, self._ending = None, False, False
        elif self._asked_for_chain and self._has_chain_since is None:
            self._has_chain_since = time.perf_counter()
