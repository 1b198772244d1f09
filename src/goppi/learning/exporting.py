"""Sends runs to an OpenTelemetry collector, or writes them out, through the official SDK."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from typing import IO
from urllib.parse import urlsplit

from msgspec import Struct

from goppi.core.errors import GoppiError, ProviderError, UsageError
from goppi.core.extras import needs_extra
from goppi.core.storage import Store
from goppi.engine.hindsight import shown_records
from goppi.learning.spans import Span, spans_of
from goppi.runs.results import read_evaluation

with needs_extra("otel", "goppi export"):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter, SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope

_BATCH = 256


class Export(Struct, kw_only=True):
    runs: int = 0
    spans: int = 0
    unreadable: dict[str, str] = {}


class _Resource(Resource):
    """The SDK would serialise it again for every span."""

    @functools.cached_property
    def _json(self) -> str:
        return super().to_json(None)

    def to_json(self, indent: int | None = 4) -> str:
        return self._json


def to_collector(endpoint: str | None) -> SpanExporter:
    """OTLP over HTTP. With no `endpoint` the standard variables must name one: there is no default to send to."""
    if endpoint is None:
        if not (os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")):
            raise UsageError("Say where the spans go: --endpoint URL, --output FILE, or OTEL_EXPORTER_OTLP_ENDPOINT.")
        return OTLPSpanExporter()
    if not endpoint.startswith(("http://", "https://")):
        raise UsageError("--endpoint is the collector's OTLP/HTTP address, such as http://localhost:4318.")
    return OTLPSpanExporter(endpoint if urlsplit(endpoint).path.strip("/") else f"{endpoint.rstrip('/')}/v1/traces")


def to_stream(out: IO[str]) -> SpanExporter:
    """One span on each line, as JSON."""

    def line(span: ReadableSpan) -> str:
        text = span.to_json(indent=None)
        return (json.dumps(json.loads(text), ensure_ascii=False) if "\\u" in text else text) + "\n"

    return ConsoleSpanExporter(out=out, formatter=line)


def export_runs(store: Store, run_ids: Iterable[str], exporter: SpanExporter, *, with_content: bool = False) -> Export:
    """Each run is one trace. Arguments, results and reasons are left out unless asked for, and are masked even then."""
    resource = _Resource(Resource.create({"service.name": "goppi"}).merge(OTELResourceDetector().detect()).attributes)
    scope = InstrumentationScope("goppi", version("goppi"))
    report = Export()
    batch: list[ReadableSpan] = []

    def send() -> None:
        if batch and exporter.export(batch) is not SpanExportResult.SUCCESS:
            raise ProviderError(f"The collector did not take the spans; {report.spans} were sent. Check its address.")
        report.spans += len(batch)
        batch.clear()

    try:
        for run_id in run_ids:
            try:
                for span in spans_of(shown_records(store, run_id), read_evaluation(store, run_id), with_content):
                    batch.append(_readable(span, run_id, resource, scope))
                    if len(batch) >= _BATCH:
                        send()
                report.runs += 1
            except ProviderError:
                raise
            except GoppiError as error:
                report.unreadable[run_id] = str(error)
        send()
    finally:
        exporter.shutdown()
    return report


def _readable(span: Span, run_id: str, resource: Resource, scope: InstrumentationScope) -> ReadableSpan:
    attributes = {name: value for name, value in span.attributes.items() if value is not None}
    return ReadableSpan(
        name=span.name,
        context=_context(run_id, span.key),
        parent=_context(run_id, span.parent) if span.parent else None,
        resource=resource,
        attributes=attributes | ({"error.type": span.error} if span.error else {}),
        kind=trace.SpanKind.CLIENT if span.is_client else trace.SpanKind.INTERNAL,
        status=trace.Status(trace.StatusCode.ERROR if span.error else trace.StatusCode.UNSET),
        start_time=_nanoseconds(span.start),
        end_time=_nanoseconds(span.end),
        instrumentation_scope=scope,
    )


@functools.lru_cache(maxsize=64)
def _context(run_id: str, key: str) -> trace.SpanContext:
    def number(text: str, size: int) -> int:
        return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:size])

    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(number(run_id, 16), number(f"{run_id}\n{key}", 8), is_remote=False, trace_flags=flags)


def _nanoseconds(moment: datetime) -> int:
    return max(round(moment.timestamp() * 1e6), 0) * 1000
