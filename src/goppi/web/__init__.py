"""The web page, the HTTP API and the HTML report."""
