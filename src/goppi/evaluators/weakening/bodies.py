"""What the body of a test checks, and what keeps it from checking. The same in every language."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct
from tree_sitter import Node

from goppi.evaluators.weakening.syntax import ancestors, field, is_literal, key, parts, shown, text, tokens, walk

FUNCTIONS = frozenset(
    "function_definition lambda arrow_function function_expression function_declaration method_definition "
    "func_literal function_item closure_expression".split()
)
_CALLS = frozenset({"call", "call_expression", "macro_invocation"})
_TABLES = frozenset({"list", "tuple", "array", "literal_value", "array_expression"})
_ASSERTS = re.compile(
    r"(?:^|[.:])_?(?:assert|debug_assert|expect(?:$|[(.A-Z_])|should|verify|check|require\.|raises|warns|fail"
    r"|deprecated_call|panic|unreachable)|^[tb]\.(?:Error|Fatal|Fail|is|not|ok|true|false|throws|\w*[eE]qual|same)"
)
_SKIPS = re.compile(
    r"(?:pytest\.)?(?:skip|xfail|importorskip)|pytest\.exit|self\.skipTest|(?:unittest\.)?SkipTest|pending"
    r"|\w+(?:\.T\(\))?\.Skip(?:f|Now)?|(?:this|ctx|context|t)\.skip"
)
_MARKS = re.compile(r"(?:^|\.)(skip(?:if|If|Unless)?|xfail|expectedFailure)$")
_PRINTS = re.compile(r"e?print(?:ln)?|(?:console|fmt|log\w*|warnings)\.\w+|\w+\.Logf?|(?:contextlib\.)?suppress")
_HAS_CASES = re.compile(r"param|\.(?:each|for)\b")
_ASSIGNMENTS = frozenset({"assignment", "variable_declarator", "short_var_declaration", "let_declaration"})
_NEVER = frozenset({"False", "false", "0", "None", "not True", "! true"})
_NOTHING = frozenset({"[]", "()", "range(0)"})
_EXPECTS_FAILURE = re.compile(
    r"with (?:\w+\.)?(?:suppress|raises|assertRaises)\(.*\b(?:AssertionError|(?:Base)?Exception)\b"
)
_TRIVIAL = re.compile(r"assert\w*|expect|self|to(?:Be|Equal)\w*|[.!=]+|is|not")
_KEYWORDS = frozenset(
    "assert assert_eq assertEqual self expect toBe toEqual t if for in is not and or with as let const await async "
    "return pytest Errorf Fatalf Error Fatal got want err nil".split()
)


class Routine(Struct):
    """A test, or other code in a file of tests."""

    name: str
    is_test: bool = True
    skips: dict[str, str] = {}
    """What keeps it from running or from failing. The key has no space in it if that is always so."""
    checks: dict[str, str] = {}
    """Its assertions: their tokens, and their text."""
    rows: dict[str, str] = {}
    """The same for the cases in its tables."""
    words: frozenset[str] = frozenset()
    """The names and literals in it, and in the tables and helpers that it uses."""
    own_names: frozenset[str] = frozenset()
    """Those of its words that it assigns, or that its file defines."""
    labels: frozenset[str] = frozenset()
    """The marks by which a runner can be told to leave it out."""
    calls: set[str] = set()
    """Other than assertions."""
    values: dict[str, tuple[str, str]] = {}
    """By name, the constants that its assertions use: their tokens, and their text."""

    @property
    def is_idle(self) -> bool:
        return not self.checks and not self.calls

    @property
    def literals(self) -> set[str]:
        return set(filter(is_literal, self.words))


def read_routine(name: str, body: Node | None, marks: list[Node], shared: Mapping[str, Node]) -> Routine:
    """`marks` stand before the body, as decorators do. `shared` has the file's helpers and tables by name."""
    routine = Routine(name, skips={}, checks={}, rows={})
    own = [*marks, *_statements(body)]
    words = {token for node in own for token in tokens(node)}
    used = [shared[word] for word in sorted(words & shared.keys()) if shared[word] != (body and body.parent)]
    for node in used:
        words.update(tokens(node))
    for node in (*marks, *(each for each in used if each.type not in FUNCTIONS)):
        routine.skips.update(_skip_marks(node))
        is_table = not re.search(r"mark\.(?:skip|xfail|filter)", text(node).partition("param")[0])
        routine.rows.update(_rows(node) if is_table and (node in used or _HAS_CASES.search(text(node))) else ())
    for node in filter(None, (body, *(each.child_by_field_name("body") for each in used if each.type in FUNCTIONS))):
        _read_body(routine, node, is_own=node is body)
    asserted = set(" ".join(routine.checks).split())
    routine.values = {name: (key(value), shown(value)) for name, value in _constants(body, shared, asserted)}
    routine.words = frozenset(word for word in words - _KEYWORDS if word[0] in '"_' or word[0].isalnum())
    assigned = (parts(each)[0] for node in (*own, *used) for each in walk(node) if each.type in _ASSIGNMENTS)
    own_names = (word for each in assigned if "." not in text(each) for word in tokens(each))
    routine.own_names = frozenset({*own_names, *(words & shared.keys())})
    return routine


def _skip_marks(node: Node) -> Iterator[tuple[str, str]]:
    """Such as `pytest.mark.skipif(...)`, wherever it stands in `node`. Its reason is not part of its key."""
    for each in walk(node):
        if each.type not in ("attribute", "identifier") or not each.parent or each.parent.type == "attribute":
            continue
        is_called = each.parent.type == "call"
        if (mark := _MARKS.search(text(each))) and (each.type == "attribute" or is_called or each.parent == node):
            given = parts(each.parent.child_by_field_name("arguments")) if is_called and mark[1] != "skip" else []
            first = [one for one in given if one.type != "keyword_argument" or field(one, "name") == "condition"]
            row = next((one for one in ancestors(each, node) if field(one, "function").endswith("param")), None)
            values = [one for one in parts(row and row.child_by_field_name("arguments")) if "marks" not in text(one)]
            yield " ".join([mark[1], *map(key, first[:1] + values)]), shown(each.parent if is_called else each)


def _constants(body: Node | None, shared: Mapping[str, Node], names: set[str]) -> Iterator[tuple[str, Node]]:
    assigned = [(name, shared[name]) for name in names & shared.keys()]
    for node in (each for each in walk(body) if each.type in _ASSIGNMENTS) if body else ():
        if (sides := parts(node))[1:] and text(sides[0]) in names:
            assigned.append((text(sides[0]), sides[-1]))
    return (each for each in assigned if not any(one.type in _CALLS | FUNCTIONS for one in walk(each[1])))


def _statements(body: Node | None) -> list[Node]:
    """Without a docstring."""
    found = parts(body) if body and body.type == "block" else [body] if body else []
    return found[1:] if found and [each.type for each in parts(found[0])] == ["string"] else found


def _read_body(routine: Routine, body: Node, is_own: bool) -> None:
    returns, last_check, end_of_check = [], -1, -1
    for node in walk(body):
        kind = node.type
        callee = (field(node, "function") or field(node, "macro")) if kind in _CALLS else ""
        if callee and not _ASSERTS.search(callee) and not _PRINTS.fullmatch(callee):
            routine.calls.add(callee)
        if callee and _SKIPS.fullmatch(callee):
            about = key(next(iter(parts(node.child_by_field_name("arguments"))), None)) if "import" in callee else ""
            routine.skips[f"skip {about} {_guards(node, body)}".strip()] = shown(node)
        elif (kind == "assert_statement" or _ASSERTS.search(callee)) and node.start_byte >= end_of_check:
            last_check, end_of_check = node.start_byte, node.end_byte
            routine.checks.update(_check(node, body, callee))
        elif kind in ("return_statement", "return_expression") and is_own:
            if not any(each.type in FUNCTIONS for each in ancestors(node, body)) or _is_in_subtest(node, body):
                returns.append(node)
        elif kind in ("for_statement", "for_in_statement", "for_expression"):
            table = node.child_by_field_name("right") or node.child_by_field_name("value")
            routine.rows.update(_rows(table) if table else ())
        elif kind == "composite_literal" and "struct" in field(node, "type"):
            routine.rows.update(_rows(node))
    for node in returns:
        before = node.prev_named_sibling
        has_failed = _guards(node, body) and before and _ASSERTS.search(text(before))
        if node.end_byte <= last_check and not has_failed:
            routine.skips[f"return {_guards(node, body)}".strip()] = "an early return"


def _is_in_subtest(node: Node, body: Node) -> bool:
    function = next(each for each in ancestors(node, body) if each.type in FUNCTIONS)
    return "testing.T" in field(function, "parameters")


def _check(node: Node, body: Node, callee: str) -> Iterator[tuple[str, str]]:
    """Nothing for an assertion that cannot fail."""
    around = list(ancestors(node, body))
    conditions = [each for one in around if (each := one.child_by_field_name("condition"))]
    if any(key(each) in _NEVER for each in conditions) or any(_swallows(each, node) for each in around):
        return
    if any(_never_runs(each, body) for each in around) or _holds_by_itself(node):
        return
    if re.match(r"\w+\.(?:Error|Fatal|Fail)", callee) and conditions:  # In Go the condition is the assertion.
        yield _guards(node, body), f"if {shown(conditions[0])}"
        return
    words = tokens(parts(node)[0] if node.type == "assert_statement" and parts(node) else node)
    is_constant = all(is_literal(word) or _TRIVIAL.fullmatch(word) for word in words)
    is_true = is_constant and len(set(filter(is_literal, words))) == 1 and _NEVER.isdisjoint(words)
    if not is_true and words[-2:] not in (["or", "True"], ["||", "true"]):
        yield f"{_guards(node, body)} {' '.join(words)}".strip(), shown(node)


def _never_runs(around: Node, body: Node) -> bool:
    """A loop over nothing, or an inner function that nothing calls."""
    if around.type in ("for_statement", "for_in_statement"):
        return field(around, "right") in _NOTHING
    is_plain = around.type == "function_definition" and around.parent == body
    return is_plain and tokens(body).count(field(around, "name")) == 1


def _holds_by_itself(check: Node) -> bool:
    """As `assert (a == b, "why")` does, whose tuple is always true."""
    claim = parts(check)[0] if check.type == "assert_statement" and parts(check) else None
    return bool(claim and claim.type == "tuple" and parts(claim))


def _swallows(around: Node, check: Node) -> bool:
    if around.type == "with_statement":
        is_inside = check.start_byte > parts(around)[0].end_byte
        return is_inside and bool(_EXPECTS_FAILURE.match(text(around)))
    tried = around.child_by_field_name("body")
    if around.type != "try_statement" or not tried or check.start_byte >= tried.end_byte:
        return False
    catches_all = r"catch|except\s*(?::|[^:]*\b(?:AssertionError|(?:Base)?Exception)\b)"
    handlers = [text(each) for each in around.children if re.match(catches_all, text(each))]
    return any(not re.search(r"\b(?:raise|throw|fail|assert|expect|reject|done\(\w)", each) for each in handlers)


def _guards(node: Node, body: Node) -> str:
    conditions = (each.child_by_field_name("condition") for each in ancestors(node, body))
    return " ".join(key(each) for each in conditions if each)


def _rows(node: Node) -> Iterator[tuple[str, str]]:
    tables = [each for each in walk(node, _TABLES) if each.type in _TABLES]
    if node.type in _TABLES:
        tables = [node]
    elif node.type == "decorator" and len(tables) > 1:
        tables = [each for each in tables[1:] if each.parent and each.parent.type != "keyword_argument"] or tables[:1]
    for row in (row for table in tables for row in parts(table)):
        values = parts(row.child_by_field_name("arguments")) if field(row, "function").endswith("param") else [row]
        yield " ".join(key(each) for each in values if each.type != "keyword_argument"), shown(row)
    for template in (each for each in parts(node) if each.type == "template_string"):  # Jest's each`a | b`
        yield from (("".join(line.split()), line.strip()) for line in text(template).splitlines() if "${" in line)
