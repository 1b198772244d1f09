"""Puts the calls in a model's reply, and their results in a later request, before the engine."""

import threading
from collections.abc import Iterable, Sequence

from msgspec import structs

from goppi.calls.run import Run
from goppi.calls.task import CallRefused, TrialFault
from goppi.core.decisions import Vote
from goppi.core.patterns import name_matcher
from goppi.core.settings import ToolSpec
from goppi.core.spec import fingerprint
from goppi.proxy.wire import Json, WireCall, WireResult

_UNREADABLE = Vote(
    "block", "Its arguments are not a JSON object, so no hook can check them.", "invalid_arguments", "proxy"
)


class ProxiedCalls:
    def __init__(self, run: Run) -> None:
        self._run = run
        # To the engine, a stub or an earlier result is then no refusal, so the decision tells them apart.
        self._caller = structs.replace(run.caller, applies_stubs=True)
        self._lock = threading.Lock()
        self._offered: set[str] | None = None
        self._declared: set[str] = set()
        self._ids: set[str] = {key[1] for key in run.state.deliveries if key[1]}
        self._awaited: list[tuple[WireCall, Json]] = []
        self._withheld: dict[str, str] = {}

    def note_offered(self, names: Iterable[str], hand_offs: Sequence[str]) -> None:
        with self._lock:
            if hand_offs:
                tools = {**dict.fromkeys(hand_offs, ToolSpec(tier="read")), **self._caller.tools}
                self._caller = structs.replace(self._caller, tools=tools)
            self._offered = {*(self._offered or ()), *names}

    def declare_offered(self) -> None:
        """Only after a turn, since the run does not note a name twice, and an adapter's has to be told from ours."""
        if self._offered is not None:
            self._declared |= self._offered - (self._run.state.declared_tools or set())
            self._run.declare_tools(self._offered)

    def admit(self, calls: Sequence[WireCall], votes: Sequence[Vote]) -> bool:
        """Whether an approver has edited one. Raises `CallRefused` or `TrialFault` for one that may not run."""
        reported = (self._run.state.declared_tools or set()) - self._declared
        is_reported, is_edited = name_matcher(sorted(reported)), False
        for call in calls:
            if call.has_run or not (reported and is_reported(call.name)):
                is_edited |= self._admit(call, votes)
        return is_edited

    def take_results(self, results: Sequence[WireResult]) -> bool:
        """Whether a result that a hook withholds was replaced in the request."""
        unread, answered = list(results), []
        with self._lock:
            # From the end, since some servers number their calls from 0 in every reply.
            for entry in reversed(self._awaited.copy()):
                if places := [place for place, each in enumerate(unread) if each.call_id == entry[0].id]:
                    self._awaited = [each for each in self._awaited if each is not entry]
                    answered.append((entry[1], unread.pop(places[-1])))
        for fields, result in reversed(answered):
            if reason := self._report(fields, result.content, result.is_error):
                self._withheld[_identity(result)] = reason
        withheld = [each for each in results if self._withheld and _identity(each) in self._withheld]
        for result in withheld:
            result.holder[result.key] = (
                f"{self._withheld[_identity(result)]}\nThe call ran, and its result is withheld."
            )
        return bool(withheld)

    def _admit(self, call: WireCall, votes: Sequence[Vote]) -> bool:
        arguments = call.arguments if isinstance(call.arguments, dict) else {"text": call.arguments}
        fields: Json = {
            "tool_name": call.name or "unnamed",
            "call_id": self._unused_id(call.id),
            "arguments": arguments,
        }
        votes = [*votes, *[_UNREADABLE] * isinstance(call.arguments, str)]
        decision = self._run.emit("pre_tool_use", caller=self._caller, votes=votes, by_proxy=True, **fields)
        if not decision.proceeds:
            raise CallRefused(decision)
        if decision.code == "already_ran":
            raise TrialFault(f"{call.name} ran before the wait, and the proxy cannot serve its result.", "stubbed")
        if decision.stub is not None:
            raise TrialFault(
                f"{call.name} is stubbed in this case, and the proxy cannot serve a stub. Make it a `@goppi.tool` or "
                f"put it behind an adapter; or remove the stub, and allow the real call with --live-tools {call.name}.",
                "stubbed",
            )
        if decision.arguments is not None:
            if call.edit is None:
                raise TrialFault(f"The proxy cannot edit the arguments of {call.name}. Remove the edit.", "proxy")
            call.edit(decision.arguments)
            fields["arguments"] = decision.arguments
        if call.has_run:
            self._report(fields, call.result, False)
        else:
            with self._lock:
                self._awaited.append((call, fields))
        return decision.arguments is not None

    def _report(self, fields: Json, result: object, is_error: bool) -> str | None:
        """The reason, if a hook withholds the result."""
        if fields["call_id"] not in self._run.state.proxied.calls:  # The agent has reported this call itself.
            return None
        status = "error" if is_error else "ok"
        decision = self._run.emit("post_tool_use", result=result, status=status, by_proxy=True, **fields)
        return decision.reason if decision.decision == "block" else None

    def _unused_id(self, given: str) -> str:
        """The engine counts a repeated id once."""
        with self._lock:
            call_id = given if given and given not in self._ids else f"{given or 'call'}-{len(self._ids)}"
            self._ids.add(call_id)
        return call_id


def _identity(result: WireResult) -> str:
    return fingerprint([result.call_id, result.content])
