"""The `{{ column }}` in a template's texts. What a cell holds is put in as data, and never read as a template."""

import functools
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from goppi.core.errors import describe_error
from goppi.core.text import open_shell_quote
from goppi.workspace.cells import BadRow, Numbers, cell_text, is_empty, loosely
from goppi.workspace.tables import Row

Fill = Callable[[Row], Any]
Escape = Callable[[str, str], str]
"""Of a cell's text, and of the template's own text before it."""

_PLACEHOLDER = re.compile(r"\{\{\s*(.*?)\s*\}\}", re.DOTALL)
_STATEMENT = re.compile(r"\{%-?\s*(for|if|set|raw)\b")
_OPTIONAL = re.compile(r"\s*\|\s*optional$")
_PLAIN_NAME = re.compile(r"[\w-]+")


class LeftOut(Exception):
    """An `optional` cell is empty, so this row's case does without the value that it is in."""


def placeholders_in(text: str) -> list[str]:
    """A text with a Jinja statement, such as a loop, is one placeholder as a whole."""
    return [text] if _STATEMENT.search(text) else _PLACEHOLDER.findall(text)


def in_shell(cell: str, before: str) -> str:
    quote = open_shell_quote(before)
    return f"{quote}{shlex.quote(cell)}{quote}"


def in_pattern(cell: str, before: str) -> str:
    return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", cell)


class Columns:
    """Finds a placeholder's column. `best_answer` also finds "Best Answer"."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = {loosely(name): name for name in reversed(names)} | {name: name for name in names}
        self._names.pop("", None)

    def named(self, name: str) -> str | None:
        return self._names.get(name) or self._names.get(loosely(name))

    def used_by(self, placeholder: str) -> list[str]:
        """The names in it that stand for columns, whether or not the dataset has them."""
        placeholder = _OPTIONAL.sub("", placeholder)
        if self.named(placeholder) or _PLAIN_NAME.fullmatch(placeholder):
            return [placeholder]
        return [name for name in _variables(placeholder) if name != "row" or self.named(name)]

    def value(self, placeholder: str, *, needed: bool, escape: Escape | None = None) -> Fill:
        """The cell, or what the expression gives. One that is `needed` may not be empty."""
        if _OPTIONAL.search(placeholder):
            return self._optional(_OPTIONAL.sub("", placeholder))
        column = self.named(placeholder)
        evaluate = None if column else self._expression(placeholder, escape)
        what = f"the column '{column}'" if column else f"'{placeholder[:60]}'"
        mend = "Fill it in, or remove the row."
        if column:
            mend += f" If a row may do without it, write {{{{ {placeholder} | optional }}}}."

        def fill(row: Row) -> Any:
            try:
                value = evaluate(row) if evaluate else row[column or ""]
            except KeyError:
                raise BadRow(
                    f"'{column}' is missing. Add it, or write {{{{ {placeholder} | default('') }}}}."
                ) from None
            if needed and is_empty(value):
                raise BadRow(f"{what} is empty, and the template needs it. {mend}")
            return value

        return fill

    def _optional(self, placeholder: str) -> Fill:
        columns = [self.named(name) or name for name in self.used_by(placeholder)]
        evaluate = self.value(placeholder, needed=False)

        def fill(row: Row) -> Any:
            if (columns and all(is_empty(row.get(column)) for column in columns)) or is_empty(value := evaluate(row)):
                raise LeftOut
            return value

        return fill

    def text(self, text: str, *, needed: bool, escape: Escape | None = None) -> Fill:
        """A text that is one placeholder and nothing else gives the cell itself, which in JSON may be a list."""
        if _STATEMENT.search(text):
            return self.value(text, needed=needed, escape=escape)
        parts = _PLACEHOLDER.split(text)
        fills = [self.value(placeholder, needed=needed) for placeholder in parts[1::2]]
        if parts[::2] == ["", ""]:
            return fills[0]
        befores = ["_".join(parts[: 2 * place + 1 : 2]) for place in range(len(fills))]
        steps = list(zip(fills, befores, parts[2::2], strict=True))

        def fill(row: Row) -> str:
            filled = parts[0]
            for value, before, after in steps:
                cell = cell_text(value(row))
                filled += (escape(cell, before) if escape else cell) + after
            return filled

        return fill

    def _expression(self, source: str, escape: Escape | None) -> Fill:
        evaluate: Callable[[Row], Any]
        if _STATEMENT.search(source):
            evaluate = _jinja(escape).from_string(source).render
        else:
            evaluate = _jinja(None).compile_expression(source, undefined_to_none=False)
        columns = {name: self.named(name) for name in self.used_by(source)}
        is_split = ".split(" in source

        def fill(row: Row) -> Any:
            try:
                cells = {name: row[column] for name, column in columns.items() if column in row}
                value = _plain(evaluate({"row": row} | cells))
                if is_split and isinstance(value, list):  # People write "a; b;".
                    return [each.strip() if isinstance(each, str) else each for each in value if not is_empty(each)]
                return value
            except Exception as error:
                raise BadRow(
                    f"'{source[:60]}' fails ({describe_error(error)}). Mend the row or the template."
                ) from None

        return fill


def _plain(value: Any) -> Any:
    """What an expression gave, as JSON's types. Raises if any of it is undefined."""
    if isinstance(value, list | tuple | Iterator):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if callable(value) and str(value):
        raise TypeError("this is a method. For a key of that name, write it in brackets, as in x['items']")
    return value if value is None or isinstance(value, int | float) else str(value)


@functools.cache
def _jinja(escape: Escape | None) -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def shown(value: Any) -> str:
        text = cell_text(_plain(value))
        return escape(text, "") if escape else text

    # With Jinja's comments, the shell's `${#list}` would swallow the text after it.
    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, finalize=shown, keep_trailing_newline=True, comment_start_string="\0"
    )
    environment.filters |= {"int": functools.partial(_as_number, int), "float": functools.partial(_as_number, float)}
    return environment


def _as_number(kind: Callable[[Decimal], Any], cell: Any, default: Any = None) -> Any:
    """Jinja's own filters give 0 for what they cannot read, such as "2,125"."""
    try:
        return kind(Decimal(Numbers(has_decimal_commas=False).plain(cell) if isinstance(cell, str) else cell))
    except (ArithmeticError, TypeError, ValueError):
        if default is None:
            raise ValueError(f"'{str(cell)[:60]}' is no number") from None
        return default


@functools.cache
def _variables(source: str) -> list[str]:
    """What is no expression can only be a column's name. A loop with a slip in it raises `ValueError`."""
    from jinja2 import TemplateSyntaxError, meta

    is_statement = _STATEMENT.search(source)
    try:
        return sorted(
            meta.find_undeclared_variables(_jinja(None).parse(source if is_statement else f"{{{{{source}}}}}"))
        )
    except TemplateSyntaxError as error:
        if is_statement or "|" in source:
            raise ValueError(f"this is not valid Jinja: {error.message}") from None
        return [source]
