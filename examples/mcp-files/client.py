"""Calls the filesystem server through the gateway. Usage: python client.py SERVER_COMMAND..."""

import asyncio
import sys
import tempfile

from mcp import Client, StdioServerParameters

import goppi


async def main(folder: str) -> None:
    gateway = StdioServerParameters(command=sys.executable, args=["-m", "goppi", "mcp", "--", *sys.argv[1:], folder])
    async with Client(gateway) as client:
        print("move_file is offered:", "move_file" in [tool.name for tool in (await client.list_tools()).tools])

        note = {"path": f"{folder}/note.txt", "content": "Hello."}
        pending = await client.call_tool("write_file", note)
        print(pending.content[0].text)

        # A person would run `goppi approvals approve TICKET`.
        goppi.Harness.load().approvals.approve(pending.meta["goppi"]["ticket"])
        print((await client.call_tool("write_file", note)).content[0].text)


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(scratch))
