"""The real OpenCode, with the plug-in that `goppi install` writes. Only the model's API is scripted."""

from conformance.drivers.hosts import HostDriver
from support.opencode_program import real_opencode


class Opencode(HostDriver):
    name = "OpenCode"

    def open_host(self, folder):
        return real_opencode(folder)


DRIVERS = [Opencode]
