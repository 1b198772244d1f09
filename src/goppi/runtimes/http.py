"""`--runtime http:URL`: an agent that runs as a service gets the task as JSON, and replies with its answer."""

import contextlib
import json
import os
import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from goppi.calls.failures import tells_of_outage
from goppi.calls.results import as_plain
from goppi.calls.task import Task
from goppi.core.errors import ProviderError, UsageError, describe_error
from goppi.core.matching import as_text
from goppi.core.secrets.environment import SHORTEST_LITERAL, in_options
from goppi.runtimes.command import CommandRuntime, task_as_json
from goppi.system.processes import MAX_JUDGED_BYTES

HEADER_PREFIX = "GOPPI_HTTP_HEADER_"

_PAGE = re.compile(r"\s*<(?:!doctype|html|head|\?xml|!--)", re.IGNORECASE)
"""Flask and Express call any text HTML, so the content type alone does not tell."""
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
        status, kind, charset, body = self._post(task)
        if not 200 <= status < 300:
            text = body.decode(errors="replace")
            words = " ".join(text[:600].split()).rstrip(".")
            said = f"The agent's server answered HTTP {status}{': ' * bool(words)}{words}."
            if status in _AGENTS_FAULTS and not tells_of_outage(text):
                raise RuntimeError(said)
            raise ProviderError(said + (" Give its final address." if status < 400 else _ADVICE.get(status, "")))
        text = _text_of(body, kind, charset)
        if "html" in kind and _PAGE.match(text):
            raise ProviderError(
                "The agent's server sent a web page, such as a sign-in page, in place of an answer. Check the URL."
                f"{_KEY_ADVICE} If the page is the answer, send it as text/plain or in JSON."
            )
        return _answer_in(text) if "json" in kind else text.removesuffix("\n")

    def _post(self, task: Task) -> tuple[int, str, str | None, bytes]:
        import httpx2

        left, body = task.seconds_left(), bytearray()
        timeout = httpx2.Timeout(None if left is None else max(left, 0.001), connect=min(10, max(left or 10, 0.001)))
        try:
            with self._client.stream(
                "POST", self._url, content=task_as_json(task), headers=self._headers, timeout=timeout
            ) as reply:
                kind = reply.headers.get("content-type", "").lower()
                if reply.is_success and ("event-stream" in kind or "ndjson" in kind or reply.status_code == 202):
                    raise ProviderError(
                        "The agent's server streams or defers its answer. Have it reply with the whole answer."
                    )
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
        return reply.status_code, kind, reply.charset_encoding, bytes(body)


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


def _text_of(body: bytes, kind: str, charset: str | None) -> str:
    """Some servers call every reply Latin-1, so what is valid UTF-8 is taken for that."""
    for encoding in (charset,) if charset and b"\0" in body else ("utf-8-sig", charset):
        with contextlib.suppress(UnicodeDecodeError, LookupError):
            return body.decode(encoding or "utf-8")
    raise ProviderError(
        f"The agent's reply ({kind or 'no content type'}) is not text in {charset or 'UTF-8'}. Have it send UTF-8."
    )


def _answer_in(text: str) -> str:
    try:
        document = json.loads(text)  # It takes the NaN and the half characters that Python and JavaScript write.
    except (ValueError, RecursionError) as error:
        raise ProviderError(
            f"The agent's server calls its reply JSON, and it is cut off or is not ({error})."
        ) from None
    answer = document["answer"] if isinstance(document, dict) and "answer" in document else document
    has_error = isinstance(document, dict) and (
        document.keys() == {"error"} or (answer == "" and document.get("error"))
    )
    if answer is None or has_error:
        raise (ProviderError if tells_of_outage(text) else RuntimeError)(f"Its reply holds no answer: {text[:600]}")
    return text.strip() if answer is document and not isinstance(answer, str) else as_text(as_plain(answer))
