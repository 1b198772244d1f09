"""The real Copilot CLI, with the hooks that `goppi install` writes. Only the model's API is scripted."""

from conformance.drivers.hosts import HostDriver
from support.copilot_cli import real_copilot


class CopilotCli(HostDriver):
    name = "Copilot CLI"

    def __init__(self, project):
        super().__init__(project)
        self.host.api.before_reply = self.host.wait_for_transcript

    def open_host(self, folder):
        return real_copilot(folder)


DRIVERS = [CopilotCli]
