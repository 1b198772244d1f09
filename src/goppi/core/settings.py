"""What harness.yaml and tools.yaml may hold."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from goppi.core.conditions import When
from goppi.core.model_settings import checked_settings
from goppi.core.notices import Notification
from goppi.core.programs import ProgramSpec
from goppi.core.sandboxing import SandboxSettings
from goppi.core.spec import Amount, PositiveCount, Spec
from goppi.core.tiers import RiskLevel, Tier

Mode = Literal["enforce", "observe"]
FormatVersion = Annotated[int, Meta(ge=1, le=1)]


class ModelSpec(Spec, kw_only=True):
    shorthand: ClassVar[str] = "name"

    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    ca_bundle: str | None = None
    max_concurrent: PositiveCount | None = None
    max_tokens: PositiveCount | None = None
    temperature: Amount | None = None
    region: str | None = None
    rpm: Annotated[float, Meta(gt=0)] | None = None
    """The most requests in a minute."""
    settings: dict[str, Any] = {}
    """Passed to the provider."""

    def __post_init__(self) -> None:
        self.settings = checked_settings(self.settings)
        for key in self.settings.keys() & {"max_tokens", "temperature"}:
            if getattr(self, key) is not None:
                raise ValueError(f"'{key}' is given both beside 'settings' and in it. Keep one.")
            setattr(self, key, self.settings.pop(key))

    def keys_beyond(self, *usable: str) -> list[str]:
        """Those that are set, apart from `name` and the `usable` ones."""
        others = (key for key in self.__struct_fields__ if key not in ("at", "name", *usable))
        return [key for key in others if getattr(self, key) not in (None, {})]


class Price(Spec, kw_only=True):
    """USD for a million tokens. Cached tokens cost the same as input unless they have a price of their own."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None
    cache_write_1h: Amount | None = None
    """Twice `input` by default."""
    web_searches: Amount = 10
    """USD for a thousand searches."""


class Subagent(Spec, kw_only=True):
    description: str
    """When to delegate to it. The main agent reads this."""
    tools: list[str]
    """Names, globs or groups."""
    instructions: str | None = None
    max_tier: Literal["read", "reversible", "irreversible"] = "read"
    budget_share: Annotated[float, Meta(gt=0, le=1)] = 0.5
    """The part of each budget limit that one delegation may use."""


class SnapshotSettings(Spec, kw_only=True):
    max_file_mb: Amount = 50
    max_total_mb: Amount = 2000
    """For all of the user's projects together."""
    keep_days: Amount = 14


class RunSettings(Spec, kw_only=True):
    keep_days: Annotated[float, Meta(ge=1, le=36_500)]
    """Runs that have been idle for longer are pruned, once a day."""


class Settings(Spec, kw_only=True):
    version: FormatVersion = 1
    extends: list[str] = []
    disable: list[str] = []
    mode: Mode | None = None
    runtime: str | None = None
    model: ModelSpec | None = None
    judge: ModelSpec | None = None
    user_model: ModelSpec | None = None
    """Plays the `user` of a case."""
    prices: dict[str, Price] = {}
    store: str | None = None
    snapshots: SnapshotSettings | None = None
    runs: RunSettings | None = None
    notify: list[Notification] = []
    """Who is told of every hold."""
    tools: list[str] = []
    """Python files or modules whose `@goppi.tool` functions the runner offers, beside the workspace's tools/."""
    intent: str | None = None
    """Picks the tool groups that the runner offers for each request: `model`, or FILE.py:FUNCTION."""
    subagents: dict[str, Subagent] = {}
    shell_env: list[str] = []
    """The environment variables that the runner's shell may see."""
    sandbox: SandboxSettings | None = None
    section_aliases: dict[str, list[str]] = {}
    """More headings that satisfy an entry of `required_sections`."""


class ToolSpec(Spec, kw_only=True):
    shorthand: ClassVar[str] = "tier"

    tier: Tier | None = None
    risk_level: RiskLevel | None = None
    preapproved: list[When] = []
    cost: Amount | None = None
    """USD for each call."""
    description: str | None = None
    groups: list[str] = []


class ToolsFile(Spec, kw_only=True):
    version: FormatVersion = 1
    tools: dict[str, ToolSpec] = {}
    programs: dict[str, ProgramSpec] = {}
    """What shell programs do, beyond what goppi knows already."""
