"""The web page, the HTTP API and the HTML report.

Offers: access, app, export, server.
"""
