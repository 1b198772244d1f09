"""Fills promptfoo's Nunjucks templates, as far as Jinja reads them alike."""

import functools
import json
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from goppi.promptfoo.files import NotCarried

_AT_RUN_TIME = {"env": "the environment, which may hold secrets", "_conversation": "the answers to earlier tests"}


def as_javascript_text(value: Any) -> str:
    if isinstance(value, str | jinja2.Undefined):
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


class _Nunjucks(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Data has its keys and its `length`, and none of Python's methods."""
        if isinstance(obj, dict | list | str):
            if isinstance(obj, dict) and attribute in obj:
                return obj[attribute]
            return len(obj) if attribute == "length" else self.undefined(obj=obj, name=attribute)
        return super().getattr(obj, attribute)


class UnsetVariable(NotCarried):
    def __init__(self, name: str) -> None:
        super().__init__(f"it uses '{name}', which the test does not set.")
        self.name = name


class _Unset(jinja2.ChainableUndefined):
    """May be tested with `if` or given a `default`. To print one is a slip, or a value known only at run time."""

    def __str__(self) -> str:
        raise UnsetVariable(str(self._undefined_name))


def _printed(value: Any) -> str:
    """JavaScript joins a list with commas, which is how `contains-all` takes one from a variable."""
    is_flat = isinstance(value, list) and not any(isinstance(each, dict | list) for each in value)
    return ",".join(map(as_javascript_text, value)) if is_flat else as_javascript_text(value)


_NUNJUCKS = _Nunjucks(keep_trailing_newline=True, finalize=_printed, undefined=_Unset)
_NUNJUCKS.filters |= {
    "dump": lambda value, indent=None: json.dumps(
        value, ensure_ascii=False, indent=indent, separators=None if indent else (",", ":")
    ),
    "load": json.loads,
}


@functools.lru_cache(256)
def _compiled(text: str) -> tuple[jinja2.Template, set[str]]:
    from jinja2.meta import find_undeclared_variables

    return _NUNJUCKS.from_string(text), find_undeclared_variables(_NUNJUCKS.parse(text))


def filled(value: Any, variables: dict[str, Any]) -> Any:
    """Text, or data with text in it."""
    if isinstance(value, list):
        return [filled(each, variables) for each in value]
    if isinstance(value, dict):
        return {key: filled(each, variables) for key, each in value.items()}
    if not isinstance(value, str) or not any(mark in value for mark in ("{{", "{%", "{#")):
        return value
    try:
        template, names = _compiled(value)
        if late := min(_AT_RUN_TIME.keys() & names - variables.keys(), default=None):
            raise NotCarried(f"it reads {_AT_RUN_TIME[late]}.")
        return template.render(variables)
    except NotCarried:
        raise
    except Exception as error:
        raise NotCarried(f"its template cannot be filled ({error}).") from None
