"""Where this goppi came from, as a requirement that pip can install on another machine."""

import contextlib
import json
import re
from urllib.parse import unquote, urlsplit

from goppi.files.listing import GitError, git

_SCP_LIKE = re.compile(r"([\w.-]+@)?([\w.-]+):(?!//)/?(.+)")


def own_origin() -> str:
    """Empty if that is not known. Never a bare name: pip does not record which index it used, if any."""
    from importlib import metadata

    try:
        record = json.loads(metadata.distribution("goppi").read_text("direct_url.json") or "")
        url, vcs = record["url"], record.get("vcs_info", {})
    except (metadata.PackageNotFoundError, ValueError, KeyError, TypeError):
        return ""
    kind, revision = vcs.get("vcs"), vcs.get("requested_revision")
    if url.startswith("file:"):
        url, kind, revision = _remote_of(unquote(urlsplit(url).path)), "git", None
    if not (url := without_credentials(url)):
        return ""
    part = f"#subdirectory={record['subdirectory']}" if record.get("subdirectory") else ""
    return (f"{kind}+{url}" if kind else url) + (f"@{revision}" if revision else "") + part


def _remote_of(clone: str) -> str:
    """A folder or a wheel inside some other repository did not come from that one's remote."""
    with contextlib.suppress(GitError):
        if not git(clone, "rev-parse", "--show-prefix").strip():
            url = git(clone, "config", "--get", "remote.origin.url").decode(errors="replace").strip()
            return f"ssh://{found[1] or ''}{found[2]}/{found[3]}" if (found := _SCP_LIKE.fullmatch(url)) else url
    return ""


def without_credentials(url: str) -> str:
    """Empty for a URL that is local, or whose query may be a token. SSH needs its user name, which is no secret."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    if not parts.hostname or parts.query:
        return ""
    user = f"{parts.username}@" if parts.scheme.endswith("ssh") and parts.username else ""
    return parts._replace(netloc=user + parts.netloc.rpartition("@")[2]).geturl()
