"""Understands English rules. A clause counts only if every word of it is understood, since one more may reverse it."""

import re
from collections.abc import Iterator

from msgspec import structs

from goppi.drafting.meanings import (
    TOOL,
    Meaning,
    branches_named,
    clauses_of,
    commands_named,
    is_test_command,
    paths_named,
    split_outside_code,
    whole,
)

_LABEL = re.compile(
    r"^(?:(?:important|critical|note|warning|rules?|mandatory|required|git|python|security|secrets|tests?|testing|branch(?:es|ing)"
    r"|migrations|database|dependencies|tooling|commits?|package manage(?:r|ment))\W*?[:!]\s*|please )+",
    re.IGNORECASE,
)
_FORBIDDING_LABEL = re.compile(r"^(?:forbidden|not allowed|prohibited|never|don't):\s*", re.IGNORECASE)
_CLAUSE_END = re.compile(
    r"(;\s|:\s|\s[-—–]+\s|[—–]|,? (?:because|since|as (?=it|they))"
    r"|(?<!must)(?<!should)(?<!you)(?<!we),? (?:and |but )?(?=(?:never|do not|don't|always)\b)"
    r"|, (?=(?:use|open|create|add|run|it|they)\b(?! *(?:,|or\b))))",
    re.IGNORECASE,
)
_HERE = r"(?: (?:here|ever|at all|under any circumstances?|(?:in|for) this (?:repo|repository|project|codebase)))*"
_PURPOSE = (
    r"(?: (?:for|as|to)(?:,? (?:all|the|our|python|packages?|dependency|dependencies|environments?|management|manager"
    r"|manage|managing|install|installing|running|scripts|everything|and))+)?"
)
_CONSENT = (
    r",? (?:without (?:(?:first|the|user's|my|prior|explicit|user) )*"
    r"(?:approval|permission|confirmation|consent|request|instructions?|asking(?: first| me| the user)?)"
    r"|unless (?:I |the user |you are |explicitly |specifically )*"
    r"(?:asked|asks?|requested|requests?|told|instructed|approved)(?: (?:to do so|to|for it|it|by the user|you to))*"
    r"|automatically|on your own)"
)
_EXCEPTS = re.compile(
    r"\b(?:unless|except|if|when|while|until|without|only|ok|okay|fine|allowed|but|outside|during)\b|^(?:in|on|for) ",
    re.IGNORECASE,
)
_NEVER = (
    r"(?:(?:you|we|agents?) )?(?:(?:must|should) (?:never|not)|never(?: ever)?|do not(?: ever)?|don't(?: ever)?|no) "
)
_IS_FORBIDDEN = r" (?:is|are) (?:strictly )?(?:forbidden|prohibited|not allowed|banned)"
_EDIT = r"(?:hand-)?(?:edit|modify|change|touch|alter|rewrite|update)"
_EDITS = rf"(?:(?:delete|remove|rename),? (?:or )?)*{_EDIT}(?:(?:,|,? or|/) ?(?:{_EDIT}|delete|remove|rename))*"
_BY_HAND = r"manually|directly|by hand"
_SECRET = (
    r"(?:any |real |hardcoded )?(?:secrets?|credentials|(?:api |private )?keys|(?:access )?tokens|passwords"
    r"|sensitive (?:data|information)|(?:the )?`?\.env\*?`?(?: files?)?)"
)
_MOMENTS = {
    "commit": r"(?:you |every |each |a |any )?commit(?:s|ting)?(?: (?:any |your )?(?:changes|code))?",
    "push": r"(?:you |every |each |a )?push(?:ing)?(?: changes)?",
    "done": r"(?:you |you are |you're )?(?:done|finish(?:ing|ed)?|complet(?:ing|ion))(?: \w+ (?:task|work))?"
    r"|(?:you )?(?:say|claim|declar|mark|report|call|consider)\w* (?:[\w']+ ){0,4}(?:done|completed?|finished|success)",
}
_INFINITIVES = {"pushing": "push", "committing": "commit", "editing": "edit", "modifying": "modify"}
_INFINITIVES |= {"changing": "change", "using": "use", "running": "run"}


def meanings_in(text: str, under: str | None) -> list[Meaning]:
    text = _LABEL.sub("", text.replace("’", "'"))
    text, is_labelled = _FORBIDDING_LABEL.subn("", text)
    first, *rest = clauses_of(text, _CLAUSE_END)
    found = list(_clause(first, "never" if is_labelled else under))
    is_lead_understood = bool(found or whole(r"(?:always )?use `?\w+(?: \w+)?`?", first))
    for clause in rest:
        if more := list(_clause(clause, None)) or (list(_contrast(clause)) if is_lead_understood else []):
            found += more if is_lead_understood else []  # What went before may be its condition.
        elif _EXCEPTS.search(re.sub(r"`[^`]*`", "", clause)):
            return []
    return found


def _items(text: str) -> list[str]:
    return split_outside_code(text, r",? (?:or|and|nor) |, | / |(?<=`)/|(?<=npm)/|(?<=pip)/")


def _clause(text: str, under: str | None) -> Iterator[Meaning]:
    consent = whole(rf"(.+?){_CONSENT}", text)
    text = re.sub(rf"{_HERE}$", "", consent[1] if consent else text, flags=re.IGNORECASE)
    asking = whole(
        r"(?:always )?ask(?: me| first| the user| for (?:approval|confirmation|permission))* before (.+)", text
    )
    never = whole(rf"{_NEVER}(.+)", text) or whole(rf"(.+){_IS_FORBIDDEN}", text)
    if asking or never or under:
        action = found[1] if (found := asking or never) else text
        # Under "Never", an item that says "use X" may be the advice and not the fault.
        if (meaning := _forbidden(action)) and (found or not whole(r"use .+ (?:only|exclusively)", text)):
            yield structs.replace(meaning, asks=bool(consent or asking or (under == "ask" and not never)))
    elif not consent:
        yield from _required(text)


def _forbidden(action: str) -> Meaning | None:
    verb, space, rest = action.partition(" ")
    action = _INFINITIVES.get(verb.lower(), verb) + space + rest
    secrets = rf"{_SECRET}(?:(?:,|,? or|,? and) {_SECRET})*"
    in_git = r"(?:commits|git|the repo\w*|version control|tracked files)"
    if whole(rf"(?:\w+ or )?(?:commit|check in|push)(?: or \w+)? {secrets}(?: (?:to|into) {in_git})?", action):
        return Meaning("secrets")
    if whole(rf"(?:put |include )?{secrets} in {in_git}", action):
        return Meaning("secrets")
    if found := whole(rf"(?:({_BY_HAND}) )?(?:{_EDITS}|(?:edits|changes) to) (.+?)(?: ({_BY_HAND}))?", action):
        return _edited(found[2], bool(found[1] or found[3] or action.lower().startswith("hand-")))
    if (found := whole(r"read (?:any |the )?(.+?)(?: files?)?", action)) and (paths := paths_named(_items(found[1]))):
        return Meaning("read", paths)
    running = r"(?:(?:use|run|execute|call|invoke|pass) )?(?:the |bare |plain )?"
    found = whole(rf"{running}(.+?)(?: (?:directly|commands?|flag))*{_PURPOSE}(?:, only {TOOL})?", action)
    commands = commands_named(_items(found[1])) if found else ()
    return Meaning("command", commands) if commands else _forbidden_in_git(action)


def _forbidden_in_git(action: str) -> Meaning | None:
    direct = r"(?: directly| straight)?"
    onto = rf"(?: (?:code|changes|commits|anything))?{direct}(?: (?:to|on|onto|into))? (?:the )?(.+?)"
    onto += rf"(?: branch(?:es)?)?{direct}(?: to (?:the remote|origin))?"
    if found := whole(rf"(?:use )?force[- ]push(?:es|ing)?(?:{onto})?", action):
        branches = branches_named(_items(found[1])) if found[1] else ()
        return Meaning("force_push", branches) if branches or not found[1] else None
    verb = r"(?:commits?|push(?:es)?|merge)"
    found = whole(rf"(?:direct(?:ly)? )?({verb}(?:(?: or | and |/|, ){verb})*){onto}", action)
    if found and found[1].lower() != "merge" and (branches := branches_named(_items(found[2]))):
        return Meaning("push" if "push" in found[1].lower() else "commit_on", branches)
    found = whole(r"(commit|push)(?: (?:or|and) (commit|push))?(?: changes| code| anything)?(?: to git)?", action)
    if found:
        return Meaning("command", tuple(f"git {verb.lower()}" for verb in found.groups() if verb))
    if found := whole(r"(?:(?:create|make) (?:any )?)?git (tag|commit)s", action):
        return Meaning("command", (f"git {found[1].lower()}",))
    if whole(r"(?:skip|bypass) (?:the )?(?:git |pre-commit |commit )hooks(?: with `?--no-verify`?)?", action):
        return Meaning("command", commands_named(["--no-verify"]))
    return None


def _edited(what: str, by_hand: bool) -> Meaning | None:
    old = r"(?:(?:an?|any|the|existing|old|past|previous|applied|already[- ]applied|committed|merged|database|db) )*"
    merged = r"(?: (?:that|once|after)(?: (?:it|they|is|are|has|have|already|been))* (?:applied|merged|committed))?"
    if whole(rf"{old}migrations?(?: files?| folders?| directory)?{merged}", what):
        return Meaning("migrations", by_hand=by_hand)
    if whole(r"(?:any |the )?(?:auto-?)?generated (?:files?|code)", what):
        return Meaning("generated")
    lead = rf"(?:{old}(?:(generated )?(?:files?|code)|anything|migrations?(?: files)?) (?:in|under|inside) )?(?:the )?"
    found = whole(rf"{lead}(.+?)(?: (?:files?|folder|directory|directories))?", what)
    return (
        Meaning("edit", paths, by_hand=by_hand or bool(found[1]))
        if found and (paths := paths_named(_items(found[2])))
        else None
    )


def _contrast(clause: str) -> Iterator[Meaning]:
    found = whole(r"(?:not|instead of|rather than) (.+)", clause)
    if found and (commands := commands_named(_items(found[1]))):
        yield Meaning("command", commands)


def _required(text: str) -> Iterator[Meaning]:
    always = r"(?:(?:you )?must |always |only )*"
    using = rf"(?:{always}use|(?:we|this (?:project|repo\w*)) uses?|install \w+ with) "
    wanted = rf"(`[^`]+`|{TOOL})(?: (?:only|exclusively))?{_PURPOSE}{_HERE}"
    if found := whole(rf"(?:{using})?{wanted},? (?:and not|not|instead of|rather than) (.+?){_PURPOSE}", text):
        if commands := commands_named(_items(found[2])):
            yield Meaning("command", commands)
    elif (found := whole(using + wanted, text)) and whole(TOOL, tool := found[1].strip("`")):
        yield Meaning("only_tool", (tool.lower(),))
    elif found := whole(rf"(.+) (?:must|should) (?:not|never) be (?:edited|modified|changed)( (?:{_BY_HAND}))?", text):
        yield from filter(None, [_edited(found[1], bool(found[2]))])
    elif whole(r"(?:existing )?migrations are (?:append-only|immutable|read-only)", text):
        yield Meaning("migrations")
    else:
        yield from _testing(text)


def _testing(text: str) -> Iterator[Meaning]:
    tests = r"(?:all |the |full |unit )*(?:tests|test suite)"
    running = rf"run (?:{tests}(?: with `[^`]+`)?|`[^`]+`)"
    passing = rf"(?:make sure |ensure )?(?:that )?{tests}(?: must| should)?(?: pass)?"
    done = rf"(?:(?:you )?must |always )*(?:{running}|{passing})"
    found = whole(rf"{done} before (?P<when>.+)", text) or whole(rf"before (?P<when>[^,]+), {done}", text)
    if found and all(is_test_command(span) for span in re.findall(r"`[^`]+`", text)):
        moments = [
            next((key for key, said in _MOMENTS.items() if whole(said, each)), "") for each in _items(found["when"])
        ]
        if all(moments):
            yield Meaning("tests", tuple(moments))
