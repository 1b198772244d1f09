"""The engineering library: a few made-up documents in data/library.json."""

import json
from pathlib import Path

import goppi

DOCUMENTS = json.loads((Path(__file__).parent.parent / "data" / "library.json").read_text(encoding="utf-8"))


@goppi.tool(tier="read")
def search_library(query: str) -> list[dict[str, str]]:
    """Lists the title and address of documents on a topic. It does not return their text: use read_document."""
    return [
        {"title": document["title"], "url": document["url"]}
        for document in DOCUMENTS
        if any(keyword in query.lower() for keyword in document["keywords"])
    ]


@goppi.tool(tier="read")
def read_document(url: str) -> dict[str, str] | None:
    """Returns one document by the address that search_library gave. It is not for pages outside the library."""
    found = [document for document in DOCUMENTS if document["url"] == url]
    return {key: found[0][key] for key in ("url", "date", "text")} if found else None
