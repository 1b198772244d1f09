"""HTTP clients, judged by method and address, and the forges' APIs, judged by endpoint."""

import re
from urllib.parse import unquote_plus

from goppi.core.tiers import Tier
from goppi.shell.call import Call
from goppi.shell.guesses import statement_in
from goppi.shell.values import as_glob, basename, is_known, shown, unknown
from goppi.shell.verbs import name_destroys

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "PROPFIND")
_METHODS = (*_SAFE_METHODS, "POST", "PUT", "PATCH", "DELETE")
_ADDRESS = re.compile(r"(?:[a-zA-Z]+://)?(?:[^/@?#]*@)?(\[[^\]]*\]|[^/:?#]*)(?::[^/?#]*)?([^?#]*)")
_LOOKS_LIKE_ADDRESS = re.compile(r"[:/\0]|\.[A-Za-z]|\d\.\d+\.\d|localhost").search
_LOCAL = re.compile(r"localhost|.*\.localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\]|host\.docker\.internal|")
_QUERY = re.compile(
    r"/(?:_search|_msearch|_count|_mget|_analyze|_explain|_field_caps|search|query|querybatch|query_range)/?$"
)
_DELETING_ACTION = re.compile(
    r"[?&](?:(?:action|op|cmd|_?method)=(?:delete|remove|drop|purge|terminate|unload)|delete\w*=true)", re.IGNORECASE
)
_METHOD_OVERRIDE = re.compile(r"x-(?:http-)?method-override:\s*(\w+)", re.IGNORECASE)
_DESTROYING_ENDPOINTS = ("reset", "flush", "flushall", "truncate", "prune", "_close", "_restore")
_CURL_BODY = ("-d", "--data", "--data-raw", "--data-binary", "--data-urlencode", "--data-ascii", "--json", "-F",
              "--form")  # fmt: skip
_FORGE_FIELDS = ("-f", "-F", "--field", "--raw-field")
_DISCUSSION = re.compile(
    r"(?:^|/)(?:issues|pulls|merge_requests|comments|labels|milestones|discussions|notifications|markdown|rerun[\w-]*"
    r"|cancel|statuses|check-runs|starred)(?:/|$)"
)
_UNDOABLE_DELETE = re.compile(r"/(?:issues/[^/]+/(?:labels|assignees)|requested_reviewers|reactions|starred|caches)\b")
_GRAPHQL_TEXT = re.compile(r'(?<!\\)"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_MUTATION = re.compile(r"[{}]\s*(?:\w+\s*:\s*)?(\w+)\s*\(")
_DISCUSSION_MUTATION = re.compile(
    r"(?:add|create|update|submit|resolve|unresolve|close|reopen|mark|convert|minimize|request|removeLabels)"
    r"\w*(?:Comment|Review|Thread|Issue|PullRequest|Label|Reaction|Project|Discussion|Assign)\w*"
)


def judge_request(call: Call, method: str, url: str, body: str = "") -> None:
    address = _ADDRESS.match(url[:2000])
    host, path = address.groups() if address else ("", "")
    is_local = is_known(host) and bool(_LOCAL.fullmatch(host)) and bool(url) and not call.scope.remote
    place = shown(host + path)[:120] or "an address that is not known"
    parameters = "" if path.endswith("/search") else unquote_plus(url.partition("?")[2])
    if host == "api.github.com":
        _judge_endpoint(call, method, path, body)
    elif statement := statement_in(body) or statement_in(parameters):
        call.does("irreversible", f"sends '{statement}' to {place}", sends=True)
    elif method in _SAFE_METHODS and not _DELETING_ACTION.search(url):
        carries_output = "$(" in url or "`" in url
        call.does("reversible" if carries_output else "read", f"fetches {place}", sends=True)
    elif method in ("DELETE", "PURGE", "BAN") or _DELETING_ACTION.search(url) or _endpoint_destroys(path):
        call.does("irreversible", f"asks {place} to delete something", sends=True)
    elif is_local:
        call.does("reversible", f"sends a {method} request to {place} on this machine")
    else:
        only_asks = _QUERY.search(path) or (path.endswith("graphql") and "{" in body and "mutation" not in body)
        tier: Tier = "reversible" if only_asks and method == "POST" and is_known(body) else "irreversible"
        call.does(tier, f"sends a {shown(method)} request to {place}", sends=True)


def _endpoint_destroys(path: str) -> bool:
    parts = as_glob(path).rstrip("/").split("/")[-2:]
    return any(map(name_destroys, parts)) or parts[-1] in _DESTROYING_ENDPOINTS


def _download(call: Call, word: str) -> None:
    call.ledger.write(word, call.scope)
    if path := call.ledger.local(word, call.scope):
        call.ledger.downloads.add(path)


def _file_name(url: str) -> str:
    return basename(url.partition("?")[0]) or "index.html"


def _body(call: Call, values: list[str], files: list[str]) -> str:
    """A file's content makes the body unknown, unless this call wrote it."""
    texts = [call.stdin if word == "-" else call.ledger.read(word, call.scope) for word in files]
    return " ".join(values + [unknown("a file") if text is None else text for text in texts])


def analyze_curl(call: Call) -> None:
    arguments = call.arguments
    values, uploads = arguments.values(*_CURL_BODY), arguments.values("-T", "--upload-file")
    attached = [found[1] for value in values if (found := re.match(r"(?:[\w\[\]-]*=?)[@<]([^;]+)", value))]
    body = _body(call, values, attached + uploads)
    implied = "PUT" if uploads else "POST" if values and (attached or not arguments.has("-G", "--get")) else "GET"
    method = (arguments.value("-X", "--request") or implied).upper()
    if method in _SAFE_METHODS and (attached or uploads):
        method = implied
    for header in arguments.values("-H", "--header"):
        method = found[1].upper() if (found := _METHOD_OVERRIDE.match(header)) else method
    # curl has hundreds of options. A bare word beside an address is the value of one that is not listed.
    urls = ([word for word in call.operands if _LOOKS_LIKE_ADDRESS(word)] or call.operands) + arguments.values("--url")
    for url in urls or [""]:
        judge_request(call, method, url, body)
    folder = arguments.value("--output-dir")
    names = [_file_name(url) for url in urls] if arguments.has("-O", "--remote-name") else []
    for word in arguments.values("-o", "--output") + names:
        _download(call, f"{folder}/{word}" if folder else word)
    for word in arguments.values("-c", "--cookie-jar", "-D", "--dump-header"):
        call.ledger.write(word, call.scope)


def analyze_wget(call: Call) -> None:
    arguments = call.arguments
    body = _body(call, arguments.values("--post-data", "--body-data"), arguments.values("--post-file", "--body-file"))
    method = (arguments.value("--method") or ("POST" if body else "GET")).upper()
    folder = arguments.value("-P", "--directory-prefix") or "."
    for url in call.operands or [""]:
        judge_request(call, method, url, body)
        if not arguments.has("--spider"):
            _download(call, arguments.value("-O", "--output-document") or f"{folder}/{_file_name(url)}")


def analyze_httpie(call: Call) -> None:
    words = list(call.operands)
    method = words.pop(0).upper() if words and words[0].upper() in _METHODS else None
    url, items = "".join(words[:1]), words[1:]
    values = [item for item in items if re.match(r"[^:=@]+(?::?=(?!=)|@)", item)]
    body = _body(call, values, [found[1] for item in values if (found := re.match(r"[^:=@]+=?@(.+)", item))])
    judge_request(call, method or ("POST" if body or call.stdin else "GET"), url, body)
    for word in call.arguments.values("-o", "--output"):
        _download(call, word)


def analyze_forge_api(call: Call) -> None:
    arguments = call.arguments
    fields = arguments.values(*_FORGE_FIELDS)
    files = arguments.values("--input") + [field.partition("=@")[2] for field in fields if "=@" in field[:40]]
    body = _body(call, fields, files)
    method = (arguments.value("-X", "--method") or ("POST" if body else "GET")).upper()
    _judge_endpoint(call, method, "".join(call.operands[:1]).partition("?")[0], body)


def _judge_endpoint(call: Call, method: str, endpoint: str, body: str) -> None:
    summary = f"sends {shown(method)} to {shown(endpoint)[:120]}"
    # An owner or repository may be called `issues`, so only what follows them counts.
    resource = "/" + re.sub(r"^.*?repos/(?:\0[^/]*(?=/(?:issues|pulls|actions))|[^/]+/[^/]+)", "", endpoint[:500])
    if endpoint.endswith("graphql"):
        _judge_graphql(call, body)
    elif method in _SAFE_METHODS:
        call.does("read", f"fetches {shown(endpoint)[:120]}")
    elif method == "DELETE":
        call.does("reversible" if _UNDOABLE_DELETE.search(resource) else "irreversible", summary, sends=True)
    else:
        is_talk = method in _METHODS and _DISCUSSION.search(resource) and not resource.rstrip("/").endswith("/merge")
        call.does("reversible" if is_talk else "irreversible", summary, sends=True)


def _judge_graphql(call: Call, body: str) -> None:
    start = re.search(r"\bmutation\b", body)
    if not start:
        is_seen = "{" in body
        call.does(
            "read" if is_seen else "irreversible", "sends a query" + ("" if is_seen else " that cannot be seen"), True
        )
        return
    names = _MUTATION.findall(" ".join(_GRAPHQL_TEXT.sub("", body[start.end() :]).split()))
    risky = [name for name in names if not _DISCUSSION_MUTATION.fullmatch(name[:80]) and not name.islower()]
    tier: Tier = "irreversible" if risky or not names else "reversible"
    call.does(tier, f"sends the mutation {', '.join((risky or names)[:3])}", sends=True)
