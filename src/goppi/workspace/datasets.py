"""Makes a case of each row of a dataset. The template is read once, into functions that fill it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec import inspect, structs
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from goppi.core.errors import ConfigError, Location, Problem
from goppi.core.expectations import MODIFIERS
from goppi.core.fixtures import Case, Fixture
from goppi.core.patterns import composed
from goppi.core.spec import fingerprint
from goppi.workspace.cells import BadRow, Numbers, cell_text, is_empty
from goppi.workspace.placeholders import Columns, Fill, LeftOut, in_pattern, in_shell, placeholders_in
from goppi.workspace.reader import INVALID, SpecReader, describe, option_for
from goppi.workspace.table_files import open_table
from goppi.workspace.tables import SELF_NAMING, Row, Table, Wanted, kind_of

MAX_ROWS = 1_000_000

_MOST_PROBLEMS = 20
_FILE = "dataset_file"
"""Stands in a template for the name of a row's file, unless a column is called so."""
_NEEDED = frozenset({"id", "expected", "hidden_files", "workdir"})
"""Under these keys, an empty cell would leave nothing to check or to tell the case by."""
_ESSENTIAL = frozenset({"input", "turns", "tool_name", "command", "path"})
"""Without one of these, what is left would mean something else."""
_GIVEN = ("input", "turns", "user", "files", "workdir", "setup", "state", "tools")
"""What the agent is given. The first that a template fills is the task itself."""
_TOTAL = re.compile(
    r"(?:(?:grand |sub-?)?total(?:s|e|t)?|sum(?:me|a)?|average|gesamt|합계|총계|소계|평균|合計|合计) ?:?", re.I
)


def dataset_cases(fixture: Fixture, paths: Sequence[Path], problems: list[Problem]) -> Iterator[tuple[Path, Case]]:
    """One for each valid row, as it is asked for. What is wrong with the rest adds to `problems`."""
    assert fixture.template
    node, at = fixture.template.node, fixture.at.of("template")
    try:
        if not (placeholders := _placeholders(node)):
            raise ConfigError(
                [at.problem("this template uses no column. Write one in quotes, as in '{{ question }}'.")]
            )

        def unknown(names: Sequence[str]) -> list[str]:
            columns = Columns(names)
            return [name for each in placeholders for name in columns.used_by(each) if not columns.named(name)]

        wanted = Wanted(lambda names: unknown([*names, _FILE]), fixture.sheet, fixture.columns)
        rows = _RowReader(problems)
        for path in paths:
            with open_table(path, wanted) as table:
                if unknown(table.columns):
                    _add_file_name(table, path)
                yield from rows.cases(_CaseMaker(node, at.file, table), table, path)
    except ConfigError as error:
        problems += error.problems
    except ValueError as error:
        problems.append(at.problem(str(error)))


def _add_file_name(table: Table, path: Path) -> None:
    name = Path(path.stem if path.suffix.lower() == ".gz" else path.name).stem
    table.columns = [*table.columns, _FILE]
    table.rows = ((number, row | {_FILE: name}) for number, row in table.rows)


def _is_total(row: Row) -> bool:
    """A word such as Total, and beside it only figures."""
    cells = [cell_text(cell) for column, cell in row.items() if column != _FILE and not is_empty(cell)]
    words = [cell for cell in cells if any(map(str.isalpha, cell))]
    return len(words) == 1 < len(cells) and bool(_TOTAL.fullmatch(words[0]))


class _RowReader:
    """Of all the files of one dataset, whose ids must differ."""

    def __init__(self, problems: list[Problem]) -> None:
        self._problems, self._faults = problems, 0
        self._first_rows: dict[str, tuple[Path, str, int]] = {}
        self._repeats: Counter[str] = Counter()

    def cases(self, maker: "_CaseMaker", table: Table, path: Path) -> Iterator[tuple[Path, Case]]:
        is_empty_file, unit = True, "line" if table.has_lines else "row"
        for number, row in table.rows:
            is_empty_file, place, line = False, (path, unit, number), number * table.has_lines
            try:
                case = maker.case_of(row)
                if self._first_rows.setdefault(case.id, place) is not place:
                    self._tell_apart(maker, case, place, line)
            except BadRow as error:
                self._note(Problem(str(path), line, str(error) if table.has_lines else f"row {number}: {error}"))
                continue
            if len(self._first_rows) > MAX_ROWS:
                raise ConfigError([Problem(str(path), 0, f"this dataset has more than {MAX_ROWS:,} rows. Split it.")])
            yield path, case
        if is_empty_file:
            self._problems.append(Problem(str(path), 0, "this dataset has a header and no rows. Add some."))
        elif kind_of(path) not in SELF_NAMING and _is_total(row):
            message = "the last row looks like a total. Remove it, or move it up if it is a case."
            self._note(Problem(str(path), line, message))

    def _tell_apart(self, maker: "_CaseMaker", case: Case, place: tuple[Path, str, int], line: int) -> None:
        (path, unit, number), (first_path, first_unit, first_number) = place, self._first_rows[case.id]
        first = f"{first_unit} {first_number}" + f" of {first_path.name}" * (first_path != path)
        maker.refuse_repeat(case, first, is_other_file=first_path != path)
        if not self._repeats:
            message = f"{unit} {number} has the same input as {first}. Each such row is a case of its own."
            self._problems.append(Problem(str(path), line, message, "warning"))
        self._repeats[case.id] += 1
        case.id += f"-{self._repeats[case.id] + 1}"
        self._first_rows[case.id] = place

    def _note(self, fault: Problem) -> None:
        self._problems.append(fault)
        self._faults += 1
        if self._faults == _MOST_PROBLEMS:
            message = f"the rows after these {self._faults} were not read. Mend these first."
            raise ConfigError([Problem(fault.file, fault.line, message)]) from None


def _placeholders(node: Node) -> list[str]:
    if isinstance(node, ScalarNode):
        return placeholders_in(node.value)
    parts = [part for pair in node.value for part in pair] if isinstance(node, MappingNode) else node.value
    return list(dict.fromkeys(placeholder for part in parts for placeholder in _placeholders(part)))


class _CaseMaker:
    def __init__(self, node: MappingNode, file: str, table: Table) -> None:
        problems: list[Problem] = []
        reader = _TemplateReader(file, problems, table)
        entries = {name: value for name, (_, value) in reader.entries(node).items()}
        self._has_id = "id" in entries
        if not self._has_id:
            stand_in = (_scalar("id", node), _scalar("-", node))
            node = MappingNode(node.tag, [*node.value, stand_in], node.start_mark)
        self._fill: Fill = reader.read(node, describe(Case), "template")
        if self._fill is INVALID or problems:
            raise ConfigError(problems)
        self._given = [key for key in _GIVEN if key in entries and _placeholders(entries[key])]
        task = [each for key in self._given[:1] for each in _placeholders(entries[key])]
        self._task_columns = [column for each in task if (column := reader.columns.named(each))]
        if len(self._task_columns) < len(task):
            self._task_columns = []

    def case_of(self, row: Row) -> Case:
        for column in self._task_columns:
            if not is_empty(row.get(column)):
                break
        else:
            if self._task_columns:
                raise BadRow(f"the column '{self._task_columns[0]}' is empty. Fill it in, or remove the row.")
        try:
            case: Case = self._fill(row)
        except LeftOut:
            raise BadRow("a cell that the case needs is empty. Fill it in, or remove the row.") from None
        case.row = case.row or row
        if case.tags:
            case.tags = [tag for tag in case.tags if tag]
        if not self._has_id:
            case.id = f"case-{fingerprint([self._task(case, key) for key in self._given])[:12]}"
            if case.description is None:  # A hash tells a reader nothing.
                cells = (cell_text(row.get(column)) for column in self._task_columns)
                case.description = " · ".join(cells) or cell_text(case.input)
        return case

    def refuse_repeat(self, case: Case, first: str, is_other_file: bool) -> None:
        """Public datasets ask some questions twice, so an input alone may repeat."""
        if self._has_id:
            fix = f"Put {{{{ {_FILE} }}}} in the template's 'id'." if is_other_file else "Give each row its own."
            raise BadRow(f"the id '{case.id}' is repeated, first on {first}. {fix}")
        if not self._given:
            raise BadRow(f"this row has the same input as {first}. Use a column in the template's 'input' or 'id'.")

    @staticmethod
    def _task(case: Case, key: str) -> Any:
        given = [turn.input for turn in case.turns] if key == "turns" else getattr(case, key)
        return composed(given) if isinstance(given, str) else given


class _TemplateReader(SpecReader):
    """Where a part of the template has a placeholder, gives a function of the row in place of a value."""

    def __init__(self, file: str, problems: list[Problem], table: Table) -> None:
        super().__init__(file, problems)
        self.columns, self._table = Columns(table.columns), table
        self._keys: list[str] = []

    def read(self, node: Node, wanted: inspect.Type, key: str) -> Any:
        self._keys.append(key)
        try:
            if isinstance(node, ScalarNode) and placeholders_in(node.value):
                return self._scalar(node, wanted, key)
            return _gathered(super().read(node, wanted, key))
        finally:
            self._keys.pop()

    def plain(self, node: Node, *_: object) -> Any:
        if isinstance(node, ScalarNode) and placeholders_in(node.value):
            return self.columns.text(node.value, needed=not _NEEDED.isdisjoint(self._keys))
        return _gathered(super().plain(node))

    def build(self, spec: type, at: Location, values: dict[str, Any], node: Node) -> Any:
        fills = [(name, value) for name, value in values.items() if callable(value)]
        if not fills:
            return super().build(spec, at, values, node)
        # The rows share one empty list or mapping for each key that is not given, to save memory.
        empty = {each.name: each.default_factory() for each in structs.fields(spec) if callable(each.default_factory)}
        values = {**values, "at": at}
        required = _ESSENTIAL.union(field.name for field in structs.fields(spec) if field.required)

        def fill(row: Row) -> Any:
            filled = values.copy()
            for name, value in fills:
                try:
                    filled[name] = value(row)
                except LeftOut:
                    if name in required:
                        raise
                    del filled[name]
            if len(filled) < len(values):
                filled = _tidied(filled, values)
            try:
                return spec(**empty | filled)
            except ConfigError as error:
                raise BadRow(error.problems[0].message) from None
            except ValueError as error:
                raise BadRow(str(error)) from None

        return fill

    def _scalar(self, node: ScalarNode, wanted: inspect.Type, key: str) -> Fill:
        chosen = option_for(node, wanted)
        item = chosen.item_type if isinstance(chosen, inspect.ListType) else chosen
        is_pattern = isinstance(item, inspect.CustomType)
        escape = in_shell if self._keys[1:] == ["setup"] else in_pattern if is_pattern else None
        cell = self.columns.text(node.value, needed=not _NEEDED.isdisjoint(self._keys), escape=escape)
        if isinstance(chosen, inspect.AnyType):
            return cell
        reader = _CellReader(Numbers(self._table.has_decimal_commas))
        is_text, is_list = isinstance(item, inspect.StrType), item is not chosen

        def fill(row: Row) -> Any:
            value = cell(row)
            if is_text and (isinstance(value, str) or isinstance(wanted, inspect.StrType)):
                return [value] if is_list else cell_text(value)
            return reader.typed(_node_of(value, node), wanted, key)

        return fill


class _CellReader(SpecReader):
    """Reads a cell as the type that its key needs, with the messages that the same value in YAML would get."""

    def __init__(self, numbers: Numbers) -> None:
        self._faults: list[Problem] = []
        super().__init__("", self._faults)
        self._numbers = numbers

    def typed(self, node: Node, wanted: inspect.Type, key: str) -> Any:
        value = self.read(node, wanted, key)
        if self._faults:
            message, self._faults[:] = self._faults[0].message, []
            raise BadRow(message)
        return value

    def read(self, node: Node, wanted: inspect.Type, key: str) -> Any:
        if isinstance(wanted, inspect.IntType | inspect.FloatType) and node.tag and isinstance(node, ScalarNode):
            node = _scalar(self._numbers.plain(node.value), node)
        return super().read(node, wanted, key)


def _gathered(value: Any) -> Any:
    """A list or mapping with a function of the row in it becomes such a function."""
    if isinstance(value, list) and any(map(callable, value)):
        return lambda row: _kept(_filled, value, row)
    if isinstance(value, dict) and any(callable(part) for pair in value.items() for part in pair):
        return lambda row: dict(_kept(_filled_pair, value.items(), row))
    return value


def _filled(part: Any, row: Row) -> Any:
    return part(row) if callable(part) else part


def _filled_pair(pair: tuple[Any, Any], row: Row) -> tuple[Any, Any]:
    return _filled(pair[0], row), _filled(pair[1], row)


def _kept(fill: Callable[[Any, Row], Any], parts: Iterable[Any], row: Row) -> list[Any]:
    kept = []
    for part in parts:
        try:
            kept.append(fill(part, row))
        except LeftOut:
            continue
    if not kept:
        raise LeftOut
    return kept


def _tidied(filled: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """As if the keys that were left out had never been written, nor those that only modify them."""
    idle = {key for key, modified in MODIFIERS.items() if key in filled and filled.keys().isdisjoint(modified)}
    gone, at = idle | (written.keys() - filled.keys()), filled["at"]
    if not (rest := {key: value for key, value in filled.items() if key not in gone and key != "at"}):
        raise LeftOut
    key_lines = {key: line for key, line in at.key_lines.items() if key not in gone}
    return {**rest, "at": Location(at.file, at.line, key_lines)}


def _scalar(text: str, beside: Node) -> ScalarNode:
    return ScalarNode("tag:yaml.org,2002:str!", text, beside.start_mark)


def _node_of(value: Any, beside: Node) -> Node:
    if isinstance(value, list):
        return SequenceNode("", [_node_of(item, beside) for item in value], beside.start_mark)
    if isinstance(value, dict):
        pairs = [(_scalar(key, beside), _node_of(item, beside)) for key, item in value.items()]
        return MappingNode("", pairs, beside.start_mark)
    if isinstance(value, str):
        return _scalar(value, beside)
    return ScalarNode("", cell_text(value) or "null", beside.start_mark)
