import subprocess
import sys

import genai_prices
import msgspec
import pytest
from genai_prices.data_snapshot import get_snapshot

from goppi.core.events import Usage
from goppi.core.settings import Price
from goppi.models.prices import Prices

CALL = Usage(input_tokens=1000, output_tokens=100)


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("gpt-4o", 0.0035),
        ("GPT-4o", 0.0035),
        ("openai:gpt-4o", 0.0035),
        ("openai/gpt-4o", 0.0035),
        ("gpt-4o-2024-08-06", 0.0035),
        ("gpt-4o-mini", 0.00021),
        ("claude-sonnet-4-5", 0.0045),
        ("claude-sonnet-4-5[1m]", 0.0045),
        ("anthropic:claude-sonnet-4-5-20250929", 0.0045),
        ("claude-sonnet-4-5@20250929", 0.0045),
        ("claude-sonnet-4-20250514", 0.0045),
        ("claude-3-5-haiku-20241022", 0.0012),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.0045),
    ],
)
def test_a_listed_model_is_priced_under_each_of_its_names(model, cost):
    assert Prices().cost(model, CALL) == pytest.approx(cost)


@pytest.mark.parametrize(
    "model",
    [
        "",
        "my-model",
        "claude-sonnet-4-5-turbo",
        "claude-sonnet-4-55",
        "claude-3-haiku-distilled-7b",
        "gpt-5-nano-finetune",
        "someone/claude-sonnet-4-5",
        "deepseek-r1:8b",
        "ollama:deepseek-chat",
        "simulated:claude.py:reply",
        "whisper-1",
    ],
)
def test_an_unknown_model_or_a_look_alike_has_no_price(model):
    assert Prices().cost(model, CALL) is None
    assert not Prices().knows(model)


@pytest.mark.parametrize("input_tokens", [1000, 200_000, 200_001, 272_001])
def test_every_known_model_costs_what_genai_prices_works_out(input_tokens):
    usage, prices = Usage(input_tokens, 70, 500, 300), Prices()
    names = {model.id for provider in get_snapshot().providers if provider.model_match for model in provider.models}
    known = [name for name in names if prices.knows(name) and not name.startswith(("anthropic", "google/", "openai/"))]
    tokens = genai_prices.Usage(**msgspec.to_builtins(usage))
    expected = {name: float(genai_prices.calc_price(tokens, name).total_price) for name in known}
    assert len(known) > 300
    assert {name: prices.cost(name, usage) for name in known} == pytest.approx(expected)


def test_cached_tokens_are_priced_apart():
    usage = Usage(input_tokens=1000, output_tokens=10, cache_read_tokens=800, cache_write_tokens=100)
    expected = (100 * 3 + 10 * 15 + 800 * 0.3 + 100 * 3.75) / 1e6
    own = Prices({"mine": Price(input=3, output=15, cache_read=0.3, cache_write=3.75)})
    assert Prices().cost("claude-sonnet-4-5", usage) == pytest.approx(expected)
    assert own.cost("mine", usage) == pytest.approx(expected)
    assert Prices({"mine": Price(input=3, output=15)}).cost("mine", usage) == pytest.approx(0.00315)


def test_cached_tokens_that_the_total_leaves_out_are_still_paid_for():
    assert Prices().cost("claude-sonnet-4-5", Usage(cache_read_tokens=1000)) == pytest.approx(0.0003)


@pytest.mark.parametrize("written", ["gpt-4o", "openai:gpt-4o"])
@pytest.mark.parametrize("model", ["gpt-4o", "openai:gpt-4o", "gpt-4o-2024-08-06"])
def test_the_users_price_comes_first_and_may_be_zero(written, model):
    prices = Prices({written: Price(input=0, output=0)})
    assert prices.cost(model, CALL) == 0
    assert prices.knows(model)
    assert prices.cost("gpt-4o-mini", CALL) > 0


def test_own_prices_and_simulated_models_load_no_heavy_library():
    script = """
import sys
import goppi.models.client
from goppi.core.settings import Price
from goppi.models.prices import Prices
prices = Prices({"mine": Price(input=1, output=1)})
print(prices.knows("mine"), prices.knows("simulated:a.py:f"), {"genai_prices", "pydantic"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False set()\n"
