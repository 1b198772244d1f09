"""Finds the sources that a text cites, and tells when two spellings are one source."""

import itertools
import posixpath
import re
from urllib.parse import unquote

from msgspec import Struct

from goppi.core.masking import Masker
from goppi.core.spec import fingerprint
from goppi.evaluators.markdown import Block, blocks_of, unfenced
from goppi.evaluators.sections import is_source_heading, plain_words

HASHED_ADDRESSES = 2000
_ADDRESS = re.compile(
    r"""(?:https?://|(?<![\w./@-])www\.(?=\w+\.\w))[^\s<>"`|\\\[\]{}“”‘’「」（）、，。]+"""
    r"""|\b10\.\d{4,9}/[^\s<>"`|\\\[\]{}]+|\barxiv:[ ]?\d{4}\.\d{4,5}""",
    re.IGNORECASE,
)
_BETWEEN_ADDRESSES = re.compile(r"[,;](?=https?://)")
_FILE_LINK = re.compile(r"(?<!!)\[[^\[\]\n]{1,300}\]\(<?([^()\s<>#:]+)(?:#[^()\s]*)?>?\)")
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:md|txt|pdf|html?|csv|jsonl?|ya?ml|docx|xlsx)\b")
_IMAGE = re.compile(r"!\[[^\[\]\n]{0,300}\]\([^()\s]*\)")
_ESCAPE = re.compile(r"\\(?=[_*~#&()])")
_YEAR_IN_BRACKETS = re.compile(r"\((?:19|20)\d\d[a-z]?\)")
_NUMBERED = re.compile(r"\[\^?([\w-]{1,20})\](?::[ \t]*|(?<=\d\])[ \t]+)(?=\S)")
# In "https://a.org/b에 따르면" the particle is not a part of the address.
_PARTICLE = re.compile(r"(?<=[A-Za-z0-9)])[가-힣]{1,4}$")
_TRACKING = re.compile(r"utm_\w+=|fbclid=|gclid=")
_ARXIV = re.compile(r"(?:arxiv\.org/(?:abs|pdf|html)/|arxiv: ?)(\d{4}\.\d{4,5})", re.IGNORECASE)
_NO_SOURCE = re.compile(r"|none|n ?a|tbd|todo|unknown|no sources?.*|없음|미상|출처 없음")


class Source(Struct, frozen=True):
    key: str
    """The same for every spelling of the source."""
    written: str
    line: str = ""
    """The line that cites it."""
    has_address: bool = True
    """False for one that is named in words only, such as a book."""
    is_entry: bool = False
    """Its line is an entry in a list of sources."""


def address_key(address: str) -> str:
    if paper := _ARXIV.search(address):
        return f"arxiv:{paper[1]}"
    if address.startswith("10."):
        return f"doi.org/{address.lower()}"
    if address.lower().startswith("www."):
        address = f"//{address}"
    elif "://" not in address:
        return posixpath.normpath(unquote(address))
    location, _, query = address.partition("//")[2].partition("#")[0].partition("?")
    host, _, path = unquote(location).partition("/")
    host = host.lower().removeprefix("www.").replace("dx.doi.org", "doi.org")
    kept = "&".join(sorted(pair for pair in query.split("&") if pair and not _TRACKING.match(pair)))
    return f"{host}/{path.lower() if host == 'doi.org' else path}".rstrip("/") + (f"?{unquote(kept)}" if kept else "")


def addresses_in(text: str) -> list[str]:
    """Web addresses, DOIs and arXiv ids, without the punctuation around them."""
    return [_trimmed(address) for address in _ADDRESS.findall(_BETWEEN_ADDRESSES.sub(" ", text))]


def address_hash(key: str) -> str:
    """Of the address with its secrets masked, so that the hash gives none away."""
    return fingerprint(Masker({}).text(f"https://{key}").removeprefix("https://"))[:12]


def hashed_addresses(text: str) -> list[str]:
    """Small enough to keep in a record whose text is cut, and free of any secret in an address."""
    addresses = addresses_in(text.replace("\\/", "/"))  # As some servers write JSON.
    return list(dict.fromkeys(address_hash(address_key(each)) for each in addresses[:HASHED_ADDRESSES]))


def _trimmed(address: str) -> str:
    depth = 0
    for index, character in enumerate(address):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            address = address[:index]
            break
    return _PARTICLE.sub("", address.rstrip(".,;:!?*_'~"))


def cited_sources(text: str) -> list[Source]:
    """Each source once: addresses and links anywhere outside code, and the entries of a list of sources."""
    found: dict[str, Source] = {}
    blocks = blocks_of(unfenced(text))
    for block, following in itertools.zip_longest(blocks, blocks[1:]):
        # An item above an address is that source's name, or a group's.
        only_names = following is not None and following.is_nested and bool(addresses_in(following.text))
        for source in _sources_in(block):
            if only_names and not source.has_address:
                continue
            # The list of sources comes last, and its line says the most about a source.
            found[source.key] = source
    if not blocks or text.lstrip().startswith("{"):  # Indented JSON would pass for a code block.
        found = {address_key(address): Source(address_key(address), address) for address in addresses_in(text)}
    return list(found.values())


def lists_sources(block: Block) -> bool:
    return bool(block.under) and is_source_heading(block.under[-1])


def _sources_in(block: Block) -> list[Source]:
    sources: list[Source] = []
    for line in [block.text] if block.is_item else block.text.split("\n"):
        line = _ESCAPE.sub("", _IMAGE.sub("", line)).replace("&amp;", "&")
        number = _NUMBERED.match(line)
        is_entry = lists_sources(block) and bool(block.is_item or number or _YEAR_IN_BRACKETS.search(line))
        is_entry = is_entry or (number is not None and ":" in number[0])
        addresses = addresses_in(line) + _FILE_LINK.findall(line)
        if is_entry and not addresses:
            addresses = _FILE_NAME.findall(line)
        sources += [Source(address_key(address), address, line, is_entry=is_entry) for address in addresses]
        name = line[number.end() :] if number else line
        if is_entry and not addresses and not _NO_SOURCE.fullmatch(plain_words(name)):
            sources.append(Source(plain_words(name), name, line, False, True))
    return sources
