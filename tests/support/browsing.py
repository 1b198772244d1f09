"""The web page in a real browser, served from a thread so that a test pays for no new process."""

import contextlib
import socket
import threading

import uvicorn

from goppi.web.access import Holder, Keys
from goppi.web.app import create_app

PHONE = {"width": 360, "height": 740}


@contextlib.contextmanager
def served_here(project):
    """Its address, and the tokens of two approvers by name."""
    keys = Keys()
    tokens = {name: keys.add(Holder(name, "approve")) for name in ("검토자", "당직자")}
    server = uvicorn.Server(
        uvicorn.Config(create_app(project.load(), keys), log_config=None, lifespan="off", ws="none")
    )
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=server.run, args=[[listening]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}", tokens
        finally:
            server.should_exit = True
            thread.join()


class Approver:
    def __init__(self, page, url, tokens, name="검토자"):
        self.page, self.url, self.tokens = page, url, tokens
        page.goto(f"{url}/signin?token={tokens[name]}")

    def open(self, path):
        self.page.goto(self.url + path)
        return self.page

    def press(self, name):
        """A button that sends a form."""
        with self.page.expect_navigation():
            self.page.get_by_role("button", name=name, exact=True).click()

    def follow(self, name):
        with self.page.expect_navigation():
            self.page.get_by_role("link", name=name).first.click()

    @property
    def title(self):
        return self.page.get_by_role("heading", level=1).first

    @property
    def main(self):
        return self.page.locator("main")
