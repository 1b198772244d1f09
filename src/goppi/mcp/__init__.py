"""A gateway between any MCP client and a server on standard input and output.

Offers: gateway, prefixed_names, wire.
"""
