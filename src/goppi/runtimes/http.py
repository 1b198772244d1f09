"""`--runtime http:URL`: an agent that runs as a service gets the task as JSON, and replies with its answer."""

import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from goppi.calls.failures import tells_of_outage
from goppi.calls.task import Task
from goppi.core.errors import ProviderError, UsageError, describe_error
from goppi.core.matching import as_text
from goppi.core.secrets.environment import SHORTEST_LITERAL, in_options
from goppi.runtimes.command import CommandRuntime, task_as_json
from goppi.system.processes import MAX_JUDGED_BYTES

HEADER_PREFIX = "GOPPI_HTTP_HEADER_"

_NO_SECRETS = ("accept", "content-", "user-agent")
_AGENTS_FAULTS = (400, 413, 422, 500)
_KEY_ADVICE = f" Give it the key in a variable such as {HEADER_PREFIX}AUTHORIZATION."
_ADVICE = {401: _KEY_ADVICE, 403: _KEY_ADVICE, 404: " Check the URL.", 405: " The URL has to take a POST."}


class HttpRuntime:
    model: str | None = None
    simulated = False
    capabilities = CommandRuntime.capabilities

    def __init__(self, name: str) -> None:
        from goppi.proxy.upstream import direct_client

        self.name, self._url = name, _url_in(name)
        self._headers = {"content-type": "application/json", **_headers_in(os.environ)}
        self._client = direct_client()

    def versions(self) -> dict[str, str]:
        return {}

    def code_files(self) -> set[Path]:
        return set()

    def seen_tools(self, stubbed: Collection[str] = ()) -> None:
        return None

    def answer(self, task: Task) -> str:
        status, kind, body = self._post(task)
        text = body.decode("utf-8-sig", errors="replace")
        if not 200 <= status < 300:
            said = f"The agent's server answered HTTP {status}: {' '.join(text[:600].split()).rstrip('.')}."
            if status in _AGENTS_FAULTS and not tells_of_outage(text):
                raise RuntimeError(said)
            raise ProviderError(said + (" Give its final address." if status < 400 else _ADVICE.get(status, "")))
        if "event-stream" in kind or "ndjson" in kind or status == 202:
            raise ProviderError("The agent's server streams or defers its answer. Have it reply with the whole answer.")
        return _answer_in(text) if "json" in kind else text.removesuffix("\n")

    def _post(self, task: Task) -> tuple[int, str, bytes]:
        import httpx2

        left, body = task.seconds_left(), bytearray()
        timeout = httpx2.Timeout(None if left is None else max(left, 0.001), connect=min(10, max(left or 10, 0.001)))
        try:
            with self._client.stream(
                "POST", self._url, content=task_as_json(task), headers=self._headers, timeout=timeout
            ) as reply:
                for piece in reply.iter_bytes():
                    body += piece
                    if len(body) > MAX_JUDGED_BYTES:
                        raise ProviderError(f"The agent's answer is larger than {MAX_JUDGED_BYTES >> 20} MiB.")
                    if task.deadline is not None and time.monotonic() > task.deadline:
                        raise TimeoutError
        except httpx2.ReadTimeout:
            raise TimeoutError from None
        except httpx2.HTTPError as error:
            raise ProviderError(f"The agent's server gave no whole reply ({describe_error(error)}).") from error
        return reply.status_code, reply.headers.get("content-type", "").lower(), bytes(body)


def _url_in(name: str) -> str:
    """Of `http:URL`, or of a bare URL."""
    rest = name.partition(":")[2].strip()
    url = name if rest.startswith("//") else rest
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    raise UsageError("The runtime names no address. Write it as in http:http://localhost:8000/answer.")


def _headers_in(environ: Mapping[str, str]) -> dict[str, str]:
    headers = {}
    for variable in (name for name in environ if name.startswith(HEADER_PREFIX)):
        name, value = variable.removeprefix(HEADER_PREFIX).replace("_", "-").lower(), environ[variable].strip()
        if not (name.replace("-", "").isalnum() and value and (name + value).isascii() and value.isprintable()):
            raise UsageError(f"{variable} is empty, or holds characters that a header cannot. Set it again.")
        headers[name] = value
        if not name.startswith(_NO_SECRETS) and len(secret := value.split()[-1]) >= SHORTEST_LITERAL:
            in_options.add(secret)
    return headers


def _answer_in(text: str) -> str:
    try:
        document = msgspec.json.decode(text)
    except msgspec.DecodeError as error:
        raise ProviderError(
            f"The agent's server calls its reply JSON, and it is cut off or is not ({error})."
        ) from None
    answer = document["answer"] if isinstance(document, dict) and "answer" in document else document
    if answer is None or (answer is document and isinstance(document, dict) and document.keys() == {"error"}):
        raise RuntimeError(f"Its reply holds no answer: {text[:600]}")
    return text.strip() if answer is document and not isinstance(answer, str) else as_text(answer)
