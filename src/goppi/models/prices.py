"""What a model call costs: the user's own prices first, then the table that ships with genai-prices."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import structs

from goppi.core.events import Usage
from goppi.core.settings import Price
from goppi.models.endpoints import SIMULATED, split_provider

if TYPE_CHECKING:
    from genai_prices.types import MatchLogic, ModelInfo

_SNAPSHOT = re.compile(r"[-@](20\d{6}|20\d\d-\d\d-\d\d|latest)$")
_CONTEXT_SIZE = re.compile(r"\[\d+[km]\]$")  # A host may write `[1m]` after a model's name.
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?(anthropic\..+?)(?:-v\d+(?::\d+)?)?")
_ANY_ON_BEDROCK = re.compile(r"(?:[a-z-]+\.(?=[a-z]+\.))?(.+?)(?:-v\d+(?::\d+)?)?")
_RESELLERS = {
    "azure": "azure",
    "azure-responses": "azure",
    "bedrock": "aws",
    "openrouter": "openrouter",
    "vertex": "google",
}
"""Each has prices of its own for other makers' models, under this name in the table."""


class Prices:
    """A model is priced under its own name or as a dated snapshot of that name, never as a look-alike."""

    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        written = {name.lower(): price for name, price in (overrides or {}).items()}
        # A provider answers with its own name for the model, without the prefix that the user wrote.
        self._overrides = {split_provider(name)[1]: price for name, price in written.items()} | written

    def knows(self, model: str | None) -> bool:
        return self.cost(model, Usage()) is not None

    def is_users(self, model: str | None) -> bool:
        return self._override((model or "").lower()) is not None

    def cost_of_call(self, asked: str, answered: str, usage: Usage, billed: float | None = None) -> float | None:
        """A local server answers with a file name as its model, while the user priced the name that they asked for."""
        provider = split_provider(asked)[0]
        if provider in _RESELLERS:
            if self.is_users(asked):
                return self.cost(asked, usage)
            answered = f"{provider}:{answered}"
        if billed is not None and not self.is_users(answered):
            return billed
        return self.cost(answered if self.knows(answered) else asked, usage)

    def cost(self, model: str | None, usage: Usage) -> float | None:
        """USD, or None when the price is unknown."""
        if not model:
            return None
        name = _CONTEXT_SIZE.sub("", model.lower())
        uncached = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        sent = uncached + usage.cache_read_tokens + usage.cache_write_tokens
        price = self._override(model.lower()) or self._override(name)
        fee = 0.0
        if price is None and (entry := _listed(name)):
            price, fee = _current_rates(entry, 0 if "summed" in usage.terms else sent)
        if price is None:
            return None
        for_an_hour = min(usage.cache_write_1h_tokens, usage.cache_write_tokens)
        briefly = usage.cache_write_tokens - for_an_hour
        millionths = (
            uncached * price.input
            + usage.output_tokens * price.output
            + usage.cache_read_tokens * (price.input if price.cache_read is None else price.cache_read)
            + briefly * (price.input if price.cache_write is None else price.cache_write)
            + for_an_hour * (2 * price.input if price.cache_write_1h is None else price.cache_write_1h)
        )
        return fee + millionths * _premium(name, usage) / 1e6 + usage.web_searches * price.web_searches / 1000

    def _override(self, name: str) -> Price | None:
        bare = split_provider(name)[1]
        return self._overrides.get(name) or self._overrides.get(bare) or self._overrides.get(_SNAPSHOT.sub("", bare))


def _premium(model: str, usage: Usage) -> float:
    """Anthropic's factors on all token rates, which the table does not hold."""
    fast = 6 if re.search(r"opus-4[-.][67]\b", model) else 2
    return (fast if "fast" in usage.terms else 1) * (1.1 if "us" in usage.terms else 1)


def _current_rates(entry: "ModelInfo", input_tokens: int) -> tuple[Price, float]:
    """The price for a prompt of this size, and the fee for each request. The table's `calc_price` is far slower."""
    rates = vars(entry.get_prices(datetime.now(UTC)))

    def rate(key: str) -> float | None:
        found = rates.get(key)
        passed = [tier.price for tier in getattr(found, "tiers", ()) if input_tokens > tier.start]
        return None if found is None else float(passed[-1] if passed else getattr(found, "base", found))

    price = Price(
        input=rate("input_mtok") or 0,
        output=rate("output_mtok") or 0,
        cache_read=rate("cache_read_mtok"),
        cache_write=rate("cache_write_mtok"),
        cache_write_1h=rate("cache_write_1h_mtok"),
    )
    if (searches := rate("web_searches_kcount")) is not None:
        price = structs.replace(price, web_searches=searches)
    return price, (rate("requests_kcount") or 0) / 1000


@lru_cache(maxsize=256)
def _listed(written: str) -> "ModelInfo | None":
    prefix, name = split_provider(written)
    if prefix == "ollama" or written.startswith(SIMULATED):
        return None  # A model on the user's own machine does not cost what its maker's API does.
    from genai_prices.data_snapshot import get_snapshot

    table = get_snapshot()
    vendor, _, rest = name.partition("/")
    seller = _RESELLERS.get(prefix or "")
    if seller == "aws":
        name = name.rpartition("/")[2]  # An ARN ends in the model's id.
    elif rest and vendor in ("anthropic", "google", "openai", "models") and seller != "openrouter":
        name = rest
    bedrock = (_ANY_ON_BEDROCK if seller == "aws" else _BEDROCK).fullmatch(name)
    try:
        _, entry = table.find_provider_model(name, None, "aws" if bedrock else seller, None)
    except LookupError:
        return None
    spellings = {name, *(bedrock.groups() if bedrock else ())}
    spellings |= {_SNAPSHOT.sub("", spelling) for spelling in spellings}
    is_named = entry.id.lower() in spellings or _spells_out(entry.match, spellings)
    # Some entries are priced by the second or the page, and their tokens would come to 0.
    return entry if is_named and entry.get_prices(datetime.now(UTC)).input_mtok is not None else None


def _spells_out(clause: "MatchLogic", spellings: set[str]) -> bool:
    """The table matches by prefix and substring too. Here a clause has to account for the whole name."""
    ((kind, value),) = vars(clause).items()
    if isinstance(value, list):
        return any(_spells_out(part, spellings) for part in value)
    if kind == "regex":
        return any(re.fullmatch(value, spelling) for spelling in spellings)
    return value.lower() in spellings
