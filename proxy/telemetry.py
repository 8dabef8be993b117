"""Spans by OpenTelemetry's MCP conventions, set up by the standard `OTEL_*` variables."""

import os
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode

from ..ledger.calls import Call
from ..postconditions.jsontext import JsonObject
from .messages import ToolRequest

_TRACE_KEYS = ("traceparent", "tracestate", "baggage")
_tracer = trace.get_tracer("stategate")
_exporting = False


def start() -> None:
    """Exports by OTLP if an endpoint is set. A provider that the embedding program installed is used as it is."""
    global _exporting
    if not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        _exporting = True
        return
    provider = TracerProvider(resource=Resource.create({"service.name": os.getenv("OTEL_SERVICE_NAME", "stategate")}))
    if os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"):
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        _exporting = True
    trace.set_tracer_provider(provider)


def call_span(request: ToolRequest) -> AbstractContextManager[Span]:
    """With no exporter and no caller's trace to carry on, nobody could see a span, so none is made."""
    meta = request.params.get("_meta") or {}
    carrier = {key: meta[key] for key in _TRACE_KEYS if isinstance(meta.get(key), str)} or request.trace_headers
    if not (_exporting or carrier):
        return nullcontext(trace.INVALID_SPAN)
    name = request.params["name"]
    attributes = {
        "mcp.method.name": "tools/call",
        "mcp.protocol.version": request.protocol_version,
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "jsonrpc.request.id": str(request.request_id),
        "network.transport": request.transport,
        "stategate.workflow": request.caller.workflow.name,
    }
    parent = propagate.extract(carrier or {})
    return _tracer.start_as_current_span(
        f"tools/call {name}", parent, SpanKind.SERVER, attributes, record_exception=False, set_status_on_exception=False
    )


def describe(span: Span, outcome: Mapping[str, object], *, is_error: bool) -> None:
    if span.is_recording():
        span.set_attributes({f"stategate.{k}": v for k, v in outcome.items() if isinstance(v, str | int)})
        if is_error:
            span.set_attribute("error.type", "tool_error")
            span.set_status(StatusCode.ERROR)


def describe_error(span: Span, code: int) -> None:
    span.set_attribute("rpc.response.status_code", str(code))


def child_span(name: str) -> AbstractContextManager[Span]:
    return _tracer.start_as_current_span(name) if _exporting else nullcontext(trace.INVALID_SPAN)


def attempt_span(upstream: str, params: JsonObject) -> AbstractContextManager[JsonObject]:
    """Gives the params to send: with our span as the upstream's parent."""
    if not trace.get_current_span().get_span_context().is_valid:
        return nullcontext(params)
    return _attempt_span(upstream, params)


@contextmanager
def _attempt_span(upstream: str, params: JsonObject) -> Generator[JsonObject]:
    attributes = {"mcp.method.name": "tools/call", "gen_ai.tool.name": params["name"], "stategate.upstream": upstream}
    with _tracer.start_as_current_span(f"tools/call {params['name']}", kind=SpanKind.CLIENT, attributes=attributes):
        meta = dict(params.get("_meta") or {})
        propagate.inject(meta)
        yield {**params, "_meta": meta}


def approval_span(call: Call) -> AbstractContextManager[Span]:
    """A trace of its own, since it may run hours later, with a link to the call that was held."""
    if not _exporting:
        return nullcontext(trace.INVALID_SPAN)
    held = trace.get_current_span(propagate.extract({"traceparent": call.traceparent or ""})).get_span_context()
    attributes = {"gen_ai.tool.name": call.tool, "stategate.run": call.run_id, "stategate.call": call.id}
    links = [trace.Link(held)] if held.is_valid else []
    return _tracer.start_as_current_span(f"approved {call.tool}", attributes=attributes, links=links)


def traceparent() -> str | None:
    if not trace.get_current_span().get_span_context().is_valid:
        return None
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return carrier.get("traceparent")
