"""Counts the model calls of a graph that pass through no middleware: those of hand-built nodes, tools and summaries."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from goppi.api.harness import Harness
from goppi.calls.joining import outer_run
from goppi.calls.model_step import GuardedModelCall
from goppi.calls.run import Run
from goppi.langgraph.replies import model_of, stop_reason_of, usage_of


class _Meter(BaseCallbackHandler):
    """LangChain has no way for one node to watch the others, so one handler hears every chat model in the process."""

    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True

    def __init__(self) -> None:
        self._harnesses: weakref.WeakSet[Harness] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._calls: dict[UUID, GuardedModelCall] = {}

    def watch(self, harness: Harness) -> None:
        with self._lock:
            self._harnesses.add(harness)

    def on_chat_model_start(self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any) -> None:
        if _is_on.get() and metadata and "langgraph_node" in metadata:
            if run := self._run_of(metadata.get("thread_id")):
                self._calls[run_id] = GuardedModelCall(run, metadata.get("ls_model_name"))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if call := self._calls.pop(run_id, None):
            reply = getattr(response.generations[0][0], "message", None) or AIMessage("")
            call.report(model_of(reply), usage_of(reply), stop_reason_of(reply), call_id=reply.id)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if (call := self._calls.pop(run_id, None)) and not isinstance(error, Exception):  # It was cancelled.
            call.break_off()

    def _run_of(self, thread_id: object) -> Run | None:
        with self._lock:
            harnesses = list(self._harnesses)
        if run := next(filter(None, map(outer_run, harnesses)), None):
            return run
        runs = [Run(each.engine, str(thread_id)) for each in harnesses if thread_id is not None]
        # Two workspaces may each have a thread of this name. The graph's own is the one that was just at work.
        active = {
            state.spent.working_since or (state.stop or state.start).timestamp: run
            for run in runs
            if (state := run.state).start and not state.end
        }
        return active[max(active)] if active else None


_METER = _Meter()
_is_on: ContextVar[BaseCallbackHandler | None] = ContextVar("goppi_langgraph_meter", default=_METER)
register_configure_hook(_is_on, inheritable=False)

count_other_model_calls = _METER.watch


@contextlib.contextmanager
def reported_by_caller() -> Iterator[None]:
    token = _is_on.set(None)
    try:
        yield
    finally:
        _is_on.reset(token)
