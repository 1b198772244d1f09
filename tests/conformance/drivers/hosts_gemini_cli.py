"""The real Gemini CLI, with the hooks that `goppi install` writes. Only the model's API is scripted."""

from conformance.drivers.hosts import HostDriver
from support.gemini_cli import real_gemini


class GeminiCli(HostDriver):
    name = "Gemini CLI"

    def open_host(self, folder):
        return real_gemini(folder)


DRIVERS = [GeminiCli]
