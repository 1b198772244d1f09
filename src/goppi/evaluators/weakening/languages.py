"""Finds the tests in a file, as pytest, Jest, Vitest, go test and cargo would."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

from tree_sitter import Node

from goppi.evaluators.weakening.bodies import FUNCTIONS, Routine, read_routine
from goppi.evaluators.weakening.names import language_of
from goppi.evaluators.weakening.syntax import ancestors, field, grammar_of, key, parse, parts, shown, text, tokens, walk

_RUNS_BY_ITSELF = re.compile(r"setUp\w*|setup(?:_\w+)?|pytest_\w+")
_ALTERS_THE_RUN = re.compile(
    r"items(?:\[[^\]]*\])? *=(?! *(?:sorted|=))|items\.(?:remove|pop|clear)\b|del items|pytest_deselected"
    r"|\.outcome *=[^=]|\.wasxfail *=|exitstatus *=[^=]|testsfailed *=[^=]|force_result|\.(?:_?obj|runtest) *=[^=]"
    r"|option\.(?:keyword|markexpr|deselect|ignore)\w*(?: *\+?=[^=]|\.)"
    r"|mark\.(?:skip|xfail)|add_marker\(.(?:skip|xfail)"
    r"|^def pytest_(?:ignore_collect|pyfunc_call|runtest_protocol|runtestloop|pycollect_\w+)\b"
    r"[\s\S]*\breturn (?!None|False|\(yield)"
    r"|^def pytest_(?:runtest_call|pyfunc_call)\b[\s\S]*\bexcept\b(?![\s\S]*raise)"
    r"|config\.args(?:\[[^\]]*\])? *=[^=]|os\._exit"
)
_JS_TEST = re.compile(r"([xf]?)(it|test|specify|describe|suite|context)((?:\.\w+)*)")
_JS_NOT_TESTS = re.compile(r"\.(?:extend|before|after|step|use|set|configure|scoped)")
_JS_SKIPS = re.compile(r"\.(skip|todo|failing|fails|skipIf|runIf)\b")
_RUST_DOCS = re.compile(r"((?:^ *//[/!].*\n)+)(?: *#\[.*\n)*(?=(.*))", re.MULTILINE)
_GO_PLATFORM = re.compile(r"_(windows|darwin|linux|freebsd|plan9|js|wasm|arm|arm64|386|amd64)_test\.go$")


def routines_in(name: str, source: str) -> dict[str, Routine]:
    language, found = language_of(name), dict[str, Routine]()
    if language == "python":
        for imports in re.findall(r"^ *from (?:pytest|unittest) import .*", source, re.MULTILINE):
            for real, alias in re.findall(r"(\w+) as (\w+)", imports):
                source = re.sub(rf"\b{alias}\b", real, source)
        routines = _python(parse(source, "python"), name.endswith("conftest.py"))
    elif language == "go":
        routines = _go(parse(source, "go"), name)
    elif language == "rust":
        routines = chain(_rust(parse(source, "rust"), "", {}) if "test" in source else (), _rust_examples(source))
    else:
        routines = _javascript(parse(source, grammar_of(name)))
    for routine in routines:
        label = routine.name
        while label in found and language != "python":  # In Python, the later of two with one name hides the other.
            label += "'"
        found[label] = routine
    return found


def _python(module: Node, is_conftest: bool) -> Iterator[Routine]:
    shared: dict[str, Node] = {}
    for node in walk(module, ("function_definition",)):
        if node.type == "function_definition" and not field(node, "name").startswith("test"):
            shared[field(node, "name")] = node
        elif node.type == "assignment" and (value := node.child_by_field_name("right")):
            shared[field(node, "left")] = value
    bases = " ".join(field(each, "superclasses") for each in walk(module, FUNCTIONS) if each.type == "class_definition")
    for routine in _python_scope(module, "", [], {}, shared, bases):
        routine.is_test = routine.is_test and not is_conftest
        yield routine
    if is_conftest:
        ignored = [each for each in walk(module, FUNCTIONS) if each.type == "expression_statement"]
        skips = {key(each): shown(each) for each in ignored if text(each).startswith("collect_ignore")}
        yield Routine("collection", is_test=False, skips=skips, labels=frozenset({"automatic"}))


def _python_scope(
    scope: Node, prefix: str, marks: list[Node], skips: dict[str, str], shared: Mapping[str, Node], bases: str
) -> Iterator[Routine]:
    nodes = [each for each in walk(scope, ("function_definition", "class_definition")) if each is not scope]
    statements = [each for each in nodes if each.type == "expression_statement"]
    marks, skips = [*marks, *(each for each in statements if text(each).startswith("pytestmark"))], dict(skips)
    for each in statements:
        if re.match(r"(?:\w+ = )?pytest\.(?:skip|importorskip)\(|__test__ = False", text(each)):
            skips[key(each).partition("reason")[0]] = shown(each)
    removed = " ".join(
        text(each) for each in nodes if re.match(r"del \w+$|\w+(?:\.__test__)? = (?:None|False)$", text(each)[:200])
    )
    for node in (each for each in nodes if each.type in ("function_definition", "class_definition")):
        name, body = field(node, "name"), node.child_by_field_name("body")
        decorators = [each for each in parts(node.parent) if each.type == "decorator"]
        hidden = {"removed": f"`{name}` is unset"} if re.search(rf"\b{name}\b", removed) else {}
        if any(field(each, "condition") in ("False", "0", "None") for each in ancestors(node, scope)):
            hidden["unreached"] = "it is never defined"
        if re.search(r"parametrize\([^\[\]]*?['\"], *(?:\[\]|\(\))\s*[,)]", " ".join(map(text, decorators))):
            hidden["caseless"] = "it has no cases"
        if node.type == "class_definition" and body:
            has_base = field(node, "superclasses") not in ("", "()", "(object)")
            if not (re.search(r"^Test|Mixin|Base", name) or has_base or name in bases):
                hidden["uncollected"] = f"pytest does not collect the class {name}"
            yield from _python_scope(body, f"{prefix}{name}::", marks + decorators, skips | hidden, shared, bases)
            continue
        said = " ".join(map(text, decorators))
        if name.startswith("test") and not re.search(r"@(?:\w+\.)?fixture\b", said):
            fixtures = [each for each in parts(node.child_by_field_name("parameters")) if text(each) in shared]
            routine = read_routine(prefix + name, body, marks + decorators + fixtures, shared)
            routine.skips |= skips | hidden
            routine.labels = frozenset(re.findall(r"mark\.(\w+)", " ".join(map(text, marks)) + said))
        else:
            routine = _python_helper(prefix + name, node, "autouse" in said or bool(_RUNS_BY_ITSELF.fullmatch(name)))
        yield routine


def _python_helper(name: str, node: Node, is_automatic: bool) -> Routine:
    decorators = [each for each in parts(node.parent) if each.type == "decorator"]
    routine = read_routine(name, node.child_by_field_name("body"), decorators, {})
    routine.is_test, routine.labels = False, frozenset({"automatic"} if is_automatic else ())
    routine.skips = {each: said for each, said in routine.skips.items() if not each.startswith("return")}
    is_hook = name.startswith("pytest_") or field(node, "parameters") in ("(items)", "(config, items)")
    if is_hook:
        routine.labels = frozenset({"automatic"})
    if found := _ALTERS_THE_RUN.search(text(node)) if is_hook else re.search(r"mark\.(?:skip|xfail)", text(node)):
        line = text(node)[text(node).rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
        routine.skips[" ".join(sorted(routine.words))] = line.strip()
    return routine


def _javascript(program: Node) -> Iterator[Routine]:
    shared = {}
    for node in (each for statement in parts(program) for each in (statement, *parts(statement))):
        value = node if node.type == "function_declaration" else node.child_by_field_name("value")
        if value and (value.type in FUNCTIONS or value.type == "array"):
            shared[field(node, "name")] = value
    routines = list(_js_scope(program, "", [], {}, shared))
    has_only = any("only" in each.labels for each in routines)
    for each in routines:
        if has_only and "only" not in each.labels:
            each.skips["only"] = "`.only` on another test"
        each.labels = frozenset()
    return iter(routines)


def _js_scope(
    scope: Node, prefix: str, tables: list[Node], skips: dict[str, str], shared: Mapping[str, Node]
) -> Iterator[Routine]:
    pending = [(each, skips) for each in reversed(parts(scope))]
    for statement in (each for each in parts(scope) if each.type == "return_statement"):
        after = {"return": "an early return"}
        pending = [(each, held | after if each.start_byte > statement.start_byte else held) for each, held in pending]
    while pending:
        node, held = pending.pop()
        callee, given = _js_callee(node)
        arguments = parts(node.child_by_field_name("arguments")) if callee else []
        if not arguments or not (named := _JS_TEST.fullmatch(callee)) or _JS_NOT_TESTS.search(callee):
            if node.type == "if_statement":
                condition = node.child_by_field_name("condition")
                held = held | {f"if {key(condition)}": f"if {text(condition)}"}
            pending += [(each, held) for each in reversed(parts(node))]
            continue
        function = next((each for each in arguments[1:] if each.type in FUNCTIONS), None)
        body = function.child_by_field_name("body") if function else arguments[-1] if arguments[1:] else None
        options = " ".join(f".{each}" for one in arguments if one.type == "object" for each in _switched_on(one))
        own, title = dict(held), prefix + key(arguments[0]).removeprefix('"')
        if _JS_SKIPS.search(named[3] + options) or named[1] == "x":
            own[f"skip {' '.join(map(key, given))}" if "If" in callee else "skip"] = f"{callee}{options}"
        if named[1] == "f" or ".only" in named[3] + options:
            own["focused"] = ""
        rows = [*tables, *(each.parent for each in given if each.parent and re.search(r"\.(each|for)", callee))]
        if named[2] in ("describe", "suite", "context"):
            yield from _js_scope(body, f"{title} > ", rows, own, shared) if body else ()
            continue
        routine = read_routine(title, body, [], shared)
        for table in rows:
            cases = read_routine("", None, [table], shared)
            routine.rows |= cases.rows
            routine.words |= cases.words - set(tokens(table.child_by_field_name("function"))[:3])
        routine.labels = frozenset({"only"} if own.pop("focused", None) is not None else ())
        routine.skips |= own
        yield routine


def _js_callee(node: Node) -> tuple[str, list[Node]]:
    """For `test.skipIf(a).each(b)(...)`, the text `test.skipIf.each` and the arguments `(a)` and `(b)`."""
    names, given = [], []
    each = node.child_by_field_name("function") if node.type == "call_expression" else None
    while each and each.type in ("call_expression", "member_expression"):
        if arguments := each.child_by_field_name("arguments"):
            given.append(arguments)
        else:
            names.append(field(each, "property"))
        each = each.child_by_field_name("function") or each.child_by_field_name("object")
    return ".".join([text(each), *reversed(names)]) if each and each.type == "identifier" else "", given


def _switched_on(options: Node) -> list[str]:
    return [field(pair, "key") for pair in parts(options) if field(pair, "value") != "false"]


def _go(file: Node, name: str) -> Iterator[Routine]:
    comments = [text(each) for each in file.children if each.type == "comment"]
    skips = {each: each for each in comments if each.startswith("//go:build")}
    if platform := _GO_PLATFORM.search(name):
        skips[f"on {platform[1]}"] = f"the file is built only for {platform[1]}"
    if re.search(r"(?:^|/)(?:[_.]|testdata/)", name):
        skips["ignored"] = "go ignores this file"
    functions = [each for each in parts(file) if each.type in ("function_declaration", "method_declaration")]
    tests = [each for each in functions if re.match(r"(?:Test|Fuzz|Example)(?![a-z])", field(each, "name"))]
    shared = {field(each, "name"): each for each in functions if each not in tests}
    for each in walk(file, FUNCTIONS):
        if each.type == "var_spec" and (value := each.child_by_field_name("value")):
            shared[field(each, "name")] = value
    for node in tests:
        routine = read_routine(field(node, "name"), node.child_by_field_name("body"), [], shared)
        if routine.name == "TestMain":
            is_cut = (".Run" not in text(node) and not re.search(r"\(m[,)]", text(node))) or "Exit(0)" in text(node)
            skips_all = {"exit": "it hides the tests' result"} if is_cut else {}
            yield Routine("TestMain", is_test=False, skips=skips_all, labels=frozenset({"automatic"}))
            continue
        if routine.name.startswith("Example"):
            output = re.search(r"// *(?:Unordered o|O)utput:[\s\S]*", text(node))
            routine.checks |= {" ".join(output[0].split()): "// Output:"} if output else {}
        routine.skips |= skips
        yield routine


def _rust(scope: Node, prefix: str, skips: dict[str, str]) -> Iterator[Routine]:
    items = parts(scope)
    skips = skips | _rust_skips([each for each in items if each.type == "inner_attribute_item"])
    shared = {field(each, "name"): each for each in items if each.type == "function_item"} if prefix else {}
    attributes: list[Node] = []
    for node in items:
        if node.type == "attribute_item":
            attributes.append(node)
            continue
        name, body, said = field(node, "name"), node.child_by_field_name("body"), "".join(map(text, attributes))
        own = skips | _rust_skips(attributes)
        if node.type == "mod_item" and body:
            yield from _rust(body, f"{prefix}{name}::", own)
        elif node.type == "mod_item" and "test" in name + said:  # Without this line, its file is not compiled.
            yield Routine(f"{prefix}mod {name}", skips=own, words=frozenset({name}), calls={name})
        elif node.type == "function_item" and re.search(r"#\[(?:\w+::)*(?:\w*test|test_case)\b", said):
            cases = [each for each in attributes if re.match(r"#\[(?:test_)?case", text(each))]
            routine = read_routine(prefix + name, body, cases, shared)
            routine.rows |= {key(each): shown(each) for each in cases}
            routine.skips |= own
            yield routine
        attributes = []


def _rust_examples(source: str) -> Iterator[Routine]:
    """cargo runs the examples in documentation. Those that assert nothing are only documentation."""
    for comment, item in _RUST_DOCS.findall(source) if "```" in source else ():
        name = re.search(r"\b(?:fn|struct|enum|trait|mod|type|macro_rules!) (\w+)", item)
        for block in re.sub(r"^ *//[/!] ?(?:# )?", "", comment, flags=re.MULTILINE).split("```")[1::2]:
            marks, _, code = block.partition("\n")
            body = parts(parse(f"fn example() {{{code}}}", "rust"))[0].child_by_field_name("body")
            routine = read_routine(f"example of {name[1] if name else 'the module'}", body, [], {})
            if set(re.findall(r"[a-z_]+", marks)) - {"rust", "edition"}:
                routine.skips["ignore"] = f"its block is marked {marks}"
            yield from [routine] if routine.checks else ()


def _rust_skips(attributes: list[Node]) -> dict[str, str]:
    found = {}
    for each in attributes:
        if always := re.match(r"#\[(ignore|should_panic)", text(each)):
            found["ignore" if always[1] == "ignore" else "should panic"] = shown(each)
        elif re.match(r"#!?\[(?:cfg\((?!test\))|cfg_attr\(.*\bignore\b)", shown(each)):
            found[key(each).replace("! ", "")] = shown(each)
    return found
