"""Claude Code as a plain model."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from goppi.core.errors import ProviderError
from goppi.core.events import Usage
from goppi.core.messages import Attachment, Message, ModelReply
from goppi.core.settings import ModelSpec
from goppi.hosts.host import Host
from goppi.hosts.model import HostModel
from goppi.hosts.transcripts import json_lines, last_of


class ClaudeCodeModel(HostModel):
    _documents = ("application/pdf",)

    def __init__(self, host: Host, spec: ModelSpec, environ: Mapping[str, str]) -> None:
        # It is a new session, not a nested one.
        environ = {name: value for name, value in environ.items() if not name.startswith("CLAUDECODE")}
        # Even with no tools, it would read and send any file that the judged text mentions as @path.
        super().__init__(host, spec, {**environ, "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"})

    def _ask(self, prompt: str, files: Sequence[Attachment], folder: Path, deadline: float | None) -> ModelReply:
        # Not --bare, which also switches off the sign-in.
        arguments = ["-p", "--safe-mode", "--tools", "", "--strict-mcp-config", "--disable-slash-commands"]
        arguments += ["--no-session-persistence", "--system-prompt-file", "instructions.md"]
        if files:
            arguments += ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
            message = {"role": "user", "content": [*map(_block, files), {"type": "text", "text": prompt}]}
            prompt = json.dumps({"type": "user", "message": message}) + "\n"
        else:
            arguments += ["--output-format", "json"]
        arguments += [f"--model={self._model}"] if self._model else []
        finished = self._run(arguments, folder, deadline, prompt)
        result = last_of(json_lines(finished.stdout), "result")
        if result is None or result.get("is_error") or not result.get("modelUsage"):
            raise ProviderError(f"Claude Code gave no answer: {(result or {}).get('result') or finished.failure()}")
        model = max(result["modelUsage"], key=lambda name: result["modelUsage"][name].get("outputTokens", 0))
        answer = Message("assistant", result.get("result", ""))
        usage = Usage.from_provider(result.get("usage", {}))
        return ModelReply(message=answer, model=model, usage=usage, stop_reason=result.get("stop_reason"))


def _block(file: Attachment) -> dict[str, object]:
    data = base64.b64encode(Path(file.source).read_bytes()).decode()
    source = {"type": "base64", "media_type": file.media_type, "data": data}
    return {"type": "image" if file.is_image else "document", "source": source}
