"""Finds the real programs that `scripts/install_real_systems.py` installs, and runs the servers among them.

claude = program("claude")             # skips the test when absent; fails it under `make test-all`
with postgres_server() as url: ...     # postgresql://goppi@127.0.0.1:PORT/postgres
with temporal_server() as address: ... # 127.0.0.1:PORT
with llama_server() as llama: ...      # llama.base_url, llama.model, llama.pid
"""

import contextlib
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

import pytest

TOOLS = Path(os.environ.get("GOPPI_TOOLS") or Path(__file__).parents[2] / ".tools").resolve()
START_SECONDS = 120
NOBODY = 65534

# Never taken from PATH: a developer's own Claude Code or Codex has another version and holds their account.
_INSTALLED = {
    "cc-safety-net": "npm/node_modules/.bin/cc-safety-net",
    "cargo": "rust/bin/cargo",
    "claude": "npm/node_modules/.bin/claude",
    "codex": "npm/node_modules/.bin/codex",
    "copilot": "copilot-cli/node_modules/.bin/copilot",
    "gemini": "gemini-cli/node_modules/.bin/gemini",
    "mcp-server-filesystem": "npm/node_modules/.bin/mcp-server-filesystem",
    "go": "go/bin/go",
    "jest": "jest/node_modules/.bin/jest",
    "vitest": "vitest/node_modules/.bin/vitest",
    "initdb": "postgres/bin/initdb",
    "llama-server": "llama/bin/llama-server",
    "ollama": "ollama/bin/ollama",
    "openai-node": "openai-node/node_modules/openai",
    "opencode": "opencode/node_modules/.bin/opencode",
    "postgres": "postgres/bin/postgres",
    "psql": "postgres/bin/psql",
    "sample-package": "sample-package/source.tar.gz",
    "smollm2": "model/smollm2.gguf",
    "temporal": "temporal/bin/temporal",
}
_ON_PATH = {"cargo", "chromium", "iverilog", "node", "vvp"}


def find(name):
    """The program's path, or None when it is not installed."""
    if name in _INSTALLED and (path := TOOLS / _INSTALLED[name]).exists():
        return path
    found = shutil.which(name) if name in _ON_PATH else None
    return Path(found) if found else None


def program(name):
    if not (path := find(name)):
        pytest.skip(f"{name} is not installed. `make real-systems` installs it.")
    return path


def node_path():
    """A PATH for an otherwise empty environment in which the npm programs run."""
    return os.pathsep.join([str(program("node").parent), "/usr/bin", "/bin"])


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class LlamaServer(NamedTuple):
    base_url: str
    model: str
    pid: int
    metrics_url: str


@contextlib.contextmanager
def llama_server(*options, slots=2):
    """SmolLM2-135M-Instruct behind llama.cpp's OpenAI-compatible API. `options` go to `llama-server`."""
    port, model = free_port(), "smollm2-135m-instruct"
    origin = f"http://127.0.0.1:{port}"
    command = [program("llama-server"), "--model", program("smollm2"), "--alias", model]
    command += ["--host", "127.0.0.1", "--port", port, "--no-webui", "--offline", "--metrics"]
    command += ["--threads", 1, "--parallel", slots, "--ctx-size", 4096 * slots]
    # The model's own template drops the tools without a word.
    command += ["--jinja", "--chat-template-file", Path(__file__).with_name("smollm2-tools.jinja"), *options]

    def is_ready():
        with contextlib.suppress(OSError), _loopback.open(f"{origin}/health", timeout=5):
            return True

    with _scratch() as home, _serving(command, home, is_ready) as process:
        yield LlamaServer(f"{origin}/v1", model, process.pid, f"{origin}/metrics")


@contextlib.contextmanager
def ollama_server(context_length):
    """Ollama with SmolLM2-135M-Instruct under the name `smol`. Gives its address."""
    ollama, port = program("ollama"), free_port()
    settings = [f"OLLAMA_HOST=127.0.0.1:{port}", f"OLLAMA_CONTEXT_LENGTH={context_length}", "OLLAMA_NO_CLOUD=1"]
    with _scratch() as home, _serving(["env", *settings, ollama, "serve"], home, lambda: _listens(port)):
        (Path(home) / "Modelfile").write_text(f"FROM {program('smollm2')}\nPARAMETER num_thread 1\n")
        assert _succeeds(["env", *settings, ollama, "create", "smol", "-f", Path(home) / "Modelfile"], home)
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def temporal_server(*options, port=None, database=None):
    """Temporal's development server. Give the same `port` and `database` file again to restart it."""
    temporal, port = program("temporal"), port or free_port()
    address = f"127.0.0.1:{port}"
    command = [temporal, "server", "start-dev", "--ip", "127.0.0.1", "--port", port, "--headless"]
    command += ["--log-level", "error", *(["--db-filename", database] if database else []), *options]
    probe = [temporal, "operator", "namespace", "describe", "--namespace", "default", "--address", address]
    with _scratch() as home, _serving(command, home, lambda: _listens(port) and _succeeds(probe, home)):
        yield address


@contextlib.contextmanager
def postgres_server():
    """A new, empty cluster. Its user `goppi` needs no password and may create databases."""
    prefix, port = program("postgres").parents[1], free_port()
    with _scratch() as home:
        launcher = _as_ordinary_user(home, prefix)
        data = home / "data"
        create = [*launcher, prefix / "bin/initdb", "-D", data, "-U", "goppi", "-A", "trust", "-E", "UTF8", "--no-sync"]
        created = subprocess.run(create, cwd=home, env=_environment(home), capture_output=True, text=True)
        assert created.returncode == 0, created.stderr
        command = [*launcher, prefix / "bin/postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        probe = [prefix / "bin/pg_isready", "-h", "127.0.0.1", "-p", str(port), "-U", "goppi", "-d", "postgres"]
        with _serving(command, home, lambda: _succeeds(probe, home)):
            yield f"postgresql://goppi@127.0.0.1:{port}/postgres"


def _as_ordinary_user(home, programs):
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return []
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in programs.parents):
        os.chown(home, NOBODY, NOBODY)
        return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    # Another account could not read programs in root's private folder; a user namespace only changes our id.
    return ["unshare", f"--map-user={NOBODY}", f"--map-group={NOBODY}"]


_loopback = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def _scratch():
    with tempfile.TemporaryDirectory(prefix="goppi-real-") as folder:
        yield Path(folder)


def _environment(home):
    return {"HOME": str(home), "PATH": "/usr/bin:/bin"}


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def _succeeds(command, home):
    return subprocess.run(command, env=_environment(home), capture_output=True).returncode == 0


@contextlib.contextmanager
def _serving(command, home, is_ready):
    log = home / "server.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=home,
            env=_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"{command[0]} did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.1)
        yield process
    finally:
        process.send_signal(signal.SIGINT)  # On SIGTERM, PostgreSQL would wait for its clients to leave.
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
