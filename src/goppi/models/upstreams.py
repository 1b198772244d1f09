"""The variables that send an agent's requests to the proxy, and the servers that they named before."""

import json
from collections.abc import Mapping

from msgspec import Struct

from goppi.core.names import BEFORE_PROXY_VARIABLE
from goppi.core.recordings import NO_KEY
from goppi.models.endpoints import PROVIDERS, complete_url, url_in_environment

_PROXIED = ("openai", "anthropic")
_PROXIED_KEYS = tuple(PROVIDERS[name].key_variable for name in _PROXIED)
KEYS_OF_OWN_CLIENTS = (*_PROXIED_KEYS, PROVIDERS["google"].other_key_variable)
"""Those that a scorer's or hook's own client gets a dummy for in a replay."""


class Upstream(Struct, frozen=True):
    provider: str
    url: str
    """As the user wrote it, since the agent adds its own path to that."""
    is_default: bool
    variables: tuple[str, ...]
    key_variable: str


def upstreams_of(environ: Mapping[str, str]) -> list[Upstream]:
    found = []
    for name in _PROXIED:
        provider = PROVIDERS[name]
        written = url_in_environment(provider, environ)
        url = (written or provider.url).strip().rstrip("/")
        found.append(Upstream(name, url, not written, provider.url_variables, provider.key_variable))
    return found


def check_address(upstream: Upstream) -> None:
    """Raises `UsageError`."""
    complete_url(upstream.url, upstream.provider)


def proxy_variables(addresses: Mapping[str, str], environ: Mapping[str, str], replays: bool) -> dict[str, str]:
    """`addresses` are the proxy's, by provider."""
    variables: dict[str, str] = {}
    for upstream in upstreams_of(environ):
        variables |= dict.fromkeys(upstream.variables, addresses[upstream.provider])
    direct = ",".join(filter(None, (environ.get("no_proxy") or environ.get("NO_PROXY"), "127.0.0.1")))
    variables |= dict.fromkeys(("NO_PROXY", "no_proxy"), "*" if direct.startswith("*,") else direct)
    before = {name: environ.get(name) for name in variables}
    if replays:  # With the real key, a request that goes round the proxy is paid for. With none, no SDK starts.
        variables, before = variables | dict.fromkeys(_PROXIED_KEYS, NO_KEY), before | dict.fromkeys(_PROXIED_KEYS)
    return variables | {BEFORE_PROXY_VARIABLE: json.dumps(before)}


def before_proxy(environ: Mapping[str, str]) -> Mapping[str, str]:
    """For a judge that a hook asks inside the agent's process. Its calls are not the agent's."""
    if BEFORE_PROXY_VARIABLE not in environ:
        return environ
    restored = {**environ, **json.loads(environ[BEFORE_PROXY_VARIABLE]), BEFORE_PROXY_VARIABLE: None}
    return {name: value for name, value in restored.items() if value is not None}
