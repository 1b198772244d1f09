"""Forwards each provider's requests to the server that the user configured for it, and nowhere else."""

import re
from collections.abc import Iterable, Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from urllib.parse import unquote, urlsplit

import httpx2

from goppi.core.errors import ProviderError, UsageError, describe_error
from goppi.models.upstreams import Upstream, check_address, upstreams_of
from goppi.proxy.wire import HttpMessage

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_KEY_STARTS = {"sk-ant-": "anthropic", "sk-proj-": "openai", "sk-svcacct-": "openai", "sk-or-": "openrouter"}
_FOR_THIS_HOP = ("content-encoding", "alt-svc")


def direct_client() -> httpx2.Client:
    """It follows no redirect, and carries no cookie from one trial to another."""
    return httpx2.Client(
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=64),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        mounts={"all://localhost": None, "all://127.0.0.1": None, "all://[::1]": None},
    )


def keys_in(request: HttpMessage) -> list[str]:
    return [value.split()[-1] for name, value in request.headers if name.lower() in _KEY_HEADERS and value.strip()]


class Forwarder:
    def __init__(self, environ: Mapping[str, str], folders: Iterable[Path]) -> None:
        """Raises `UsageError` for an address that is wrong. `folders` are those where the agent may have a .env."""
        self._upstreams = {each.provider: each for each in upstreams_of(environ)}
        self._keys = {name: environ.get(each.key_variable, "").strip() for name, each in self._upstreams.items()}
        for upstream in self._upstreams.values():
            try:
                check_address(upstream)
            except UsageError as error:
                raise UsageError(f"The proxy cannot forward to {upstream.variables[0]}. {error}") from None
            for folder in folders if upstream.is_default else ():
                _refuse_address_in(folder / ".env", upstream)
        self._client = direct_client()

    def objection(self, provider: str, request: HttpMessage) -> str | None:
        """Why the request must not be sent."""
        upstream = self._upstreams[provider]
        if ".." in re.split(r"[/\\]", unquote(request.path.partition("?")[0])):
            return f"The path {request.path} leads out of {upstream.variables[0]}."
        for key in keys_in(request):
            owners = [name for name, own in self._keys.items() if own == key]
            if upstream.is_default and not owners:
                owners = [name for start, name in _KEY_STARTS.items() if key.startswith(start)]
            if owners and not any(self._shares_server(name, upstream) for name in owners):
                return (
                    f"The agent sent its {owners[0]} key to {upstream.variables[0]}, which is {upstream.url}, so the "
                    "request was not forwarded. Set that variable to the server that the key is for."
                )
        return None

    def send(self, provider: str, request: HttpMessage, timeout: float | None) -> HttpMessage:
        """Raises `ProviderError` if no reply begins, and `CutReply` if it does not end."""
        upstream = self._upstreams[provider]
        # Some clients take the version to be a part of the base URL.
        lacks_version = upstream.is_default and "/v1/" not in f"{upstream.url}{request.path}"
        asked = self._client.build_request(
            request.method,
            f"{upstream.url}{'/v1' * lacks_version}{request.path}",
            headers=[(name.encode("latin-1"), value.encode("latin-1")) for name, value in request.headers],
            content=request.body,
            timeout=httpx2.Timeout(timeout, connect=10),
        )
        try:
            reply = self._client.send(asked, stream=True)
        except httpx2.HTTPError as error:
            raise ProviderError(f"{upstream.url} could not be reached ({describe_error(error)}).") from error
        try:
            body = reply.read()
        except httpx2.HTTPError as error:
            raise CutReply(f"The reply of {upstream.url} was cut off ({describe_error(error)}).") from error
        finally:
            reply.close()
        headers = [each for each in reply.headers.multi_items() if each[0] not in _FOR_THIS_HOP]
        return HttpMessage(body, headers, reply.status_code)

    def url_of(self, provider: str) -> str:
        return self._upstreams[provider].url

    def _shares_server(self, provider: str, upstream: Upstream) -> bool:
        own = self._upstreams.get(provider)
        return own is not None and urlsplit(own.url).netloc == urlsplit(upstream.url).netloc


class CutReply(ProviderError):
    pass


def _refuse_address_in(file: Path, upstream: Upstream) -> None:
    """The proxy's variable would win over the file's, and the key for that server would go to the provider."""
    text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
    setting = re.compile(rf"""\s*(?:export\s+)?({"|".join(upstream.variables)})\s*=\s*["']?(http[^\s"']+)""")
    for number, line in enumerate(text.splitlines(), 1):
        if (found := setting.match(line)) and urlsplit(found[2]).hostname != urlsplit(upstream.url).hostname:
            raise UsageError(
                f"{file}:{number}: {found[1]} is set here and not in the environment, so the proxy would forward to "
                f"{upstream.url}. Export {found[1]} before you run goppi."
            )
