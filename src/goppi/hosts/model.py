"""A host as a plain model, for users who are signed in to one and have no API key.

The program runs in an empty folder with no tools, hooks or MCP servers, so the text that it reads cannot make it act.
"""

import json
import shutil
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from goppi.core.errors import ProviderError, UsageError
from goppi.core.messages import Attachment, ModelReply, ModelRequest
from goppi.core.settings import ModelSpec
from goppi.hosts.host import Host
from goppi.system.processes import Finished, run_process

_DEFAULT_CONCURRENCY = 4


class HostModel(ABC):
    simulated = False
    _documents: tuple[str, ...] = ()
    """The media types that it takes besides images."""

    def __init__(self, host: Host, spec: ModelSpec, environ: Mapping[str, str]) -> None:
        if unusable := spec.keys_beyond("max_concurrent"):
            raise UsageError(
                f"'{spec.name}' calls its model itself, so it cannot take `{unusable[0]}`. "
                "Remove that, or name a provider's model."
            )
        self._host, self.name = host, spec.name
        self._model = spec.name.partition(":")[2] or None
        # Without ours, so that it cannot join the run that it judges.
        self._environ = {key: value for key, value in environ.items() if not key.startswith("GOPPI_")}
        self._slots = threading.Semaphore(spec.max_concurrent or _DEFAULT_CONCURRENCY)

    def request(self, request: ModelRequest) -> ModelReply:
        instructions = [message.content for message in request.messages if message.role == "system"]
        if request.output_schema:
            instructions.append(f"Answer with JSON alone, in this schema: {json.dumps(request.output_schema)}")
        said = [message for message in request.messages if message.role != "system"]
        prompt = "\n\n".join(message.content for message in said)
        if any(message.role == "assistant" for message in said):  # A host takes one prompt, with no roles.
            lines = (
                json.dumps({"you" if each.role == "assistant" else "they": each.content}, ensure_ascii=False)
                for each in said
            )
            prompt = "\n".join(["The conversation so far:", *lines, "Write your next message, as plain text."])
        files = [part for message in said for part in message.parts if isinstance(part, Attachment)]
        if unreadable := [each.name for each in files if not (each.is_image or each.media_type in self._documents)]:
            raise ProviderError(f"{self.name} takes no such file as {unreadable[0]}. Name a provider's model.")
        deadline = None if request.timeout is None else time.monotonic() + request.timeout
        if not self._slots.acquire(timeout=request.timeout):
            raise TimeoutError(f"{self.name} was busy with other requests for all the time allowed.")
        try:
            with tempfile.TemporaryDirectory(prefix="goppi-judge-") as name:
                folder = Path(name)
                (folder / "instructions.md").write_text("\n\n".join(instructions) or "Answer.", encoding="utf-8")
                return self._ask(prompt, files, folder, deadline)
        finally:
            self._slots.release()

    @abstractmethod
    def _ask(self, prompt: str, files: Sequence[Attachment], folder: Path, deadline: float | None) -> ModelReply: ...

    def _run(self, arguments: Sequence[str], folder: Path, deadline: float | None, stdin: str = "") -> Finished:
        program = shutil.which(self._host.program, path=self._environ.get("PATH"))
        if program is None:
            raise ProviderError(
                f"`{self._host.program}` is not on PATH. Install it and sign in, or name another model."
            )
        given, timeout = stdin.encode(errors="replace"), deadline and deadline - time.monotonic()
        finished = run_process([program, *arguments], cwd=folder, environ=self._environ, timeout=timeout, stdin=given)
        if finished.exit_code is None:
            raise TimeoutError(f"{self.name} did not answer in time.")
        return finished
