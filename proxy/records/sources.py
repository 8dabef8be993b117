"""Reads one row from wherever its record says. Never raises: a failure is an Unreadable."""

from datetime import UTC, datetime
from functools import cached_property
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

from ...policies.advice import error_text
from ...policies.policy import HttpSource, Policy, Record, SqlSource, ToolSource
from ...policies.results import result_row, result_text, result_variable
from ...postconditions.jsontext import Json
from ...postconditions.language import EvaluationError, Scope, Value
from ...postconditions.records import Lacking, Reading, Ref, Unreadable
from ...postconditions.values import as_map
from ..catalog import Catalog, ToolUnavailable
from ..sending import Dispatch, Sender
from .http import read_http
from .sql import SqlDatabase


class Sources:
    def __init__(self, policy: Policy, catalog: Catalog, sender: Sender) -> None:
        self.policy = policy
        self._catalog = catalog
        self._sender = sender
        self._databases: dict[str, SqlDatabase] = {}

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(timeout=None, cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])))

    async def read(self, ref: Ref) -> Reading:
        record = self.policy.records.get(ref.record)
        if record is None or record.source is None:
            return Unreadable("the config gives this record no tool, sql or http")
        if not record.shape.accepts(ref.key):
            return Unreadable("its key is not well formed")
        try:
            return await self._read(record, record.source, ref.key)
        except (EvaluationError, ToolUnavailable) as error:
            return Unreadable(str(error))
        except Lacking:
            return Unreadable("a record's arguments and value cannot read other records")

    async def _read(self, record: Record, source: ToolSource | SqlSource | HttpSource, key: Json) -> Reading:
        if isinstance(source, ToolSource):
            return await self._call_tool(source, key, many=record.shape.many)
        if isinstance(source, SqlSource):
            if source.database not in self._databases:
                self._databases[source.database] = SqlDatabase(source.database)
            return await self._databases[source.database].read(source, key, many=record.shape.many)
        body = await read_http(self._http, source, key, most_bytes=self.policy.limits.reply_bytes)
        if body is None or isinstance(body, Unreadable) or source.value is None:
            return body
        return self._evaluate(source.value, key=key, result=body)

    async def _call_tool(self, source: ToolSource, key: Json, *, many: bool) -> Reading:
        upstream = await self._catalog.upstream_of(source.tool, source.upstream)
        arguments = as_map(self._evaluate(source.arguments, key=key))
        if arguments is None:
            return Unreadable("the record's `arguments` did not give a map")
        answer = await self._sender.send(Dispatch(upstream, {"name": source.tool, "arguments": arguments}))
        result = answer.outcome.result
        if answer.asks_for_input:
            return Unreadable(f"{source.tool} asked for input")
        # A server that lacks the tool says "not found" too.
        if answer.classification.error_class == "not_found" and source.tool in (upstream.tools or ()):
            return None
        if result is None or not answer.classification.succeeded:
            said = error_text(answer.outcome) if result is None else result_text(result)
            return Unreadable(f"{source.tool} failed ({answer.classification.error_class}): {said[:200]}")
        if source.value is None:
            return result_row(result, many=many)
        return self._evaluate(source.value, key=key, result=result_variable(result))

    def _evaluate(self, value: Value, **variables: Json) -> Json:
        return value.evaluate(Scope(self.policy.language, {**variables, "now": datetime.now(UTC)}, {}))

    async def close(self) -> None:
        for database in self._databases.values():
            database.close()
        if "_http" in vars(self):
            await self._http.aclose()
