"""What a confined command needs of the machine to do ordinary work: programs, their libraries and their settings."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /etc /opt /proc /sys /nix /snap /home/linuxbrew /run/current-system
    /run/systemd/resolve /etc/resolv.conf /var/cache/fontconfig /dev/random /dev/urandom
    /System/Library /System/Cryptexes /System/Volumes/Preboot /Library /Applications /private/var/db /private/var/select
""".split()
DEVICES = "/dev/null /dev/zero /dev/full /dev/tty /dev/ptmx /dev/pts /dev/shm".split()
DEVICES += ["/dev"] * (sys.platform == "darwin")
CHANGEABLE_DEVICES = ("/dev/null", "/dev/pts")
"""Scripts touch a log that is /dev/null, and programs set the mode of a terminal that they open."""

CREDENTIALS = """
    .ssh .gnupg .aws .azure .config .kube .docker .git-credentials .netrc .npmrc .pypirc .pgpass .vault-token .env
    .password-store .terraform.d .cargo/credentials .cargo/credentials.toml .m2/settings.xml .gradle/gradle.properties
    .gem/credentials .cache/huggingface/token .local/share/keyrings .local/share/uv/credentials Library/Keychains
""".split()
"""From the home folder. They stay closed when a folder around them is opened."""

_IN_HOME = """
    .pyenv .nvm .fnm .volta .asdf .rbenv .sdkman .rustup .bun/install/global .nix-profile .local/lib .local/pipx
    .local/share/uv .local/share/pipx .local/share/mise .local/share/fnm .local/share/pnpm Library/Python Library/pnpm
""".split()
_MANAGERS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "RUSTUP_HOME": ".rustup",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
}
"""Version managers look under the home folder, which a confined command does not share, unless these are set."""
_PATH_VARIABLES = """
    JAVA_HOME GOROOT DOTNET_ROOT DEVELOPER_DIR SDKROOT LD_LIBRARY_PATH SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE
    CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO PIP_CERT PIP_FIND_LINKS CARGO_HTTP_CAINFO
""".split()
_PLAIN_VARIABLE = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|TERM|USER|LOGNAME|CI|NO_COLOR|(?:PYENV|RBENV)_VERSION|RUSTUP_TOOLCHAIN|GOPROXY"
    r"|(?:PIP|UV)_(?:EXTRA_)?INDEX_URL|UV_DEFAULT_INDEX|UV_NATIVE_TLS|PIP_TRUSTED_HOST|COREPACK_NPM_REGISTRY"
    r"|(?i:(?:https?|all|no)_proxy|npm_config_registry)"
)
_SETTINGS = ".npmrc .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml .tool-versions .config/mise/config.toml"
_PUBLIC_SETTING = re.compile(
    r"""\s*(?:\[.*\]|(?:@[\w.-]+:)?(?:registry|(?:extra-)?index-url|url|default|trusted-host|native-tls)\s*=.*"""
    r"""|(?:node|nodejs|python|ruby|go|golang|java|rust)[\s=]+["']?[\w.-]+["']?)\s*"""
)
_SIGNS_IN = re.compile(r"[^\s/@]@[\w\[]|\?")
_PARTS = "bin sbin lib lib64 libexec include share".split()
_MARKS_OF_AN_INSTALLATION = ("pyvenv.cfg", "conda-meta", "lib/jvm.cfg", "pkg/tool")
_GIT_IDENTITY = "[user]\nname = goppi\nemail = goppi@localhost\n"


def home_of(environ: Mapping[str, str]) -> str:
    return os.path.realpath(environ.get("HOME") or os.path.expanduser("~"))


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Those that tools need and that hold no secret. An address with a password in it is left out."""
    home = home_of(environ)
    kept = {name: f"{home}/{folder}" for name, folder in _MANAGERS.items() if os.path.isdir(f"{home}/{folder}")}
    if os.path.isdir(f"{home}/.local/lib"):
        kept["PYTHONUSERBASE"] = f"{home}/.local"
    for name in environ:
        if name in _MANAGERS or name in _PATH_VARIABLES or _PLAIN_VARIABLE.fullmatch(name):
            if name == "PATH" or not _SIGNS_IN.search(environ[name]):
                kept[name] = environ[name]
    return {"PATH": os.defpath} | kept


def installed(environ: Mapping[str, str]) -> tuple[str, ...]:
    """The real paths of the system, of what is on PATH, and of the libraries that go with that."""
    named = ":".join(environ.get(name, "") for name in (*_PATH_VARIABLES, *_MANAGERS))
    return _installed(environ.get("PATH", ""), named, home_of(environ))


@functools.lru_cache(16)
def _installed(search_path: str, named: str, home: str) -> tuple[str, ...]:
    found = [*SYSTEM, sys.base_prefix, *(f"{home}/{name}" for name in _IN_HOME), *named.split(":")]
    for folder in filter(os.path.isabs, search_path.split(":")):
        found += [folder, *_around(folder, home)]
        if not folder.startswith(("/usr/bin", "/usr/sbin", "/bin", "/sbin")):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                found += [path for entry in entries if entry.is_symlink() for path in of_program(entry.path, home)]
    return tuple({os.path.realpath(path): None for path in set(found) if os.path.isabs(path) and os.path.exists(path)})


def of_program(path: str, home: str) -> Iterator[str]:
    """The program, and the installations that it is part of, under the name given and under its real one."""
    for each in {path, os.path.realpath(path)}:
        packages, is_package, _ = each.partition("/node_modules/")
        yield from [f"{packages}/node_modules"] if is_package else [each, *_around(os.path.dirname(each), home)]


def _around(folder: str, home: str) -> list[str]:
    """Not all that lies beside a `bin`: many tools keep their token there."""
    prefix, name = os.path.split(os.path.normpath(folder))
    if name not in ("bin", "sbin", ".bin") or prefix in (home, f"{home}/.local"):
        return []
    if name == ".bin" or any(os.path.exists(f"{prefix}/{mark}") for mark in _MARKS_OF_AN_INSTALLATION):
        return [prefix]
    return [f"{prefix}/{part}" for part in _PARTS]


def furnish(scratch_home: str, home: str) -> None:
    """Gives a new home a name for `git commit`, and the user's mirrors and tool versions without any sign-in."""
    Path(scratch_home, ".gitconfig").write_text(_GIT_IDENTITY)
    for name in _SETTINGS.split():
        with contextlib.suppress(OSError):
            lines = Path(home, name).read_text(encoding="utf-8-sig", errors="replace").splitlines()
            kept = [line for line in lines if _PUBLIC_SETTING.fullmatch(line) and not _SIGNS_IN.search(line)]
            if name.endswith("uv.toml") and sum("url" in line for line in kept) < sum("url" in line for line in lines):
                continue  # An index without its address is no valid setting.
            Path(scratch_home, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch_home, name).write_text("\n".join([*kept, ""]), encoding="utf-8")
