"""A real `goppi serve` on a free port, with a client for each kind of token."""

import contextlib
import json
import os
import signal
import subprocess
from typing import NamedTuple

import httpx
from support.projects import GOPPI


class Server(NamedTuple):
    url: str
    announced: dict
    approver: httpx.Client
    agent: httpx.Client
    stranger: httpx.Client

    def decide(self, event):
        return self.agent.post("/api/decide", json=event).raise_for_status().json()

    def page(self, path, **params):
        return self.approver.get(path, params=params or None).raise_for_status().text


def client(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)


@contextlib.contextmanager
def server_process(project, *options, **variables):
    process = subprocess.Popen(
        [*GOPPI, "serve", "--port", "0", *options],
        cwd=project.root,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            errors = process.communicate(timeout=20)[1]
        finally:
            process.kill()
    assert "Traceback" not in errors, errors


@contextlib.contextmanager
def serving(project, *options, **variables):
    with server_process(project, "--json", "--name", "검토자", *options, **variables) as process:
        announced = json.loads(process.stdout.readline() or process.stderr.read())
        url = announced["url"]
        own = announced["token"] or variables.get("GOPPI_TOKEN")
        submit = announced["submit_token"] or variables.get("GOPPI_SUBMIT_TOKEN")
        with client(url, own) as approver, client(url, submit) as agent, client(url) as stranger:
            yield Server(url, announced, approver, agent, stranger)
