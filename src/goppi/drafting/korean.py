"""Understands Korean rules. As in English, a clause counts only if every word of it is understood."""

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
    r"^(?:중요|주의|필수|규칙|보안|패키지 (?:매니저|관리자?)|important|critical|git)\W*?[:!]\s*", re.IGNORECASE
)
_EMPHASIS = re.compile(r"(?:절대로?|반드시|항상|무조건|꼭|이 (?:프로젝트|저장소)(?:에서)?는) ")
_CLAUSE_END = re.compile(r";\s|\s[-—–→]+\s|(?<=금지), |(?<=사용), |(?<=지 말고) |(?<=하고),? ")
_NEVER = (
    r"(?: ?(?:하지|지) ?(?:마세요|마십시오|마라|마|말 ?것|말고|않는다|않습니다|않기|않음)"
    r"|[은는이가을를]? ?금지(?:입니다|한다|합니다|됩니다)?| ?하면 안 ?(?:된다|됩니다|됨))"
)
_DO = r"(?: ?(?:한다|합니다|하세요|하십시오|할 ?것|하기|하고|해야 ?(?:한다|합니다|함)|해 ?주세요|시킨다|필수))?"
_RUN = r"(?:실행|통과|돌린다|돌릴 것|돌리세요|돌려 ?주세요)"
_CONSENT = re.compile(r"(?:사용자의? )?(?:명시적인? )?(?:승인|허락|허가|확인|요청) ?없이는? ")
_EXCEPTS = re.compile(r"제외|예외|에서|경우|때|허용|가능|괜찮|단,")
_PARTICLE = r"(?:[은는을를이가도])?"
_PUSH, _COMMIT = r"(?:push|푸시|푸쉬)", r"(?:commit|커밋)"
_SECRET = r"(?:시크릿|비밀 ?(?:키|값|정보|번호)?|api ?키|토큰|자격 ?증명|민감한? ?정보|secrets?|`?\.env`?(?: 파일)?)"
_MOMENTS = {"commit": _COMMIT, "push": _PUSH, "done": r"(?:작업[을이]? ?)?(?:완료|종료|마무리|끝내기|마치기)(?: 보고)?"}


def meanings_in(text: str, under: str | None) -> list[Meaning]:
    text = _EMPHASIS.sub("", _LABEL.sub("", text))
    first, *rest = clauses_of(text, _CLAUSE_END)
    found = list(_clause(first, under))
    for clause in rest if found else ():
        if more := list(_clause(clause, None)):
            found += more
        elif _EXCEPTS.search(clause):
            return []
    return found


def _items(text: str) -> list[str]:
    return split_outside_code(text, r", ?| (?:또는|및|혹은) |(?:이나|나|와|과) | / |·|(?<=`)/|(?<=npm)/|(?<=pip)/")


def _clause(text: str, under: str | None) -> Iterator[Meaning]:
    text, asks = _CONSENT.subn("", text)
    never = whole(rf"(.+?){_NEVER}", text)
    if never or under == "never":
        if meaning := _forbidden(never[1] if never else text):
            yield structs.replace(meaning, asks=bool(asks))
    elif not asks:
        yield from _required(text)


def _forbidden(action: str) -> Meaning | None:
    onto = r"(.+?)(?: ?브랜치)? ?(?:에는?|으로는?|로는?|에서는?)? (?:직접 ?|바로 )?"
    if found := whole(rf"(?:{onto})?(?:force[- ]|강제 ?){_PUSH}{_PARTICLE}", action):
        branches = branches_named(_items(found[1])) if found[1] else ()
        return Meaning("force_push", branches) if branches or not found[1] else None
    verbs = rf"((?:{_PUSH}|{_COMMIT})(?:(?:하거나 |이나 |/|, | 및 | 또는 )(?:{_PUSH}|{_COMMIT}))?){_PARTICLE}"
    if (found := whole(onto + verbs, action)) and (branches := branches_named(_items(found[1]))):
        return Meaning("push" if re.search(_PUSH, found[2], re.IGNORECASE) else "commit_on", branches)
    if (found := whole(rf"(.+?){_PARTICLE} (?:git에 |저장소에 )?{_COMMIT}(?:에 (?:포함|넣))?", action)) and all(
        whole(_SECRET, item) for item in _items(found[1])
    ):
        return Meaning("secrets")
    if whole(verbs, action):
        said = {"git commit": _COMMIT, "git push": _PUSH}
        return Meaning(
            "command", tuple(command for command, word in said.items() if re.search(word, action, re.IGNORECASE))
        )
    edits = r"(?:수정|편집|변경|건드리|고치)(?:(?:하거나 |/|이나 |, )(?:수정|삭제))?"
    if found := whole(rf"(.+?){_PARTICLE} (직접 ?|수동으로 |수동 |손으로 )?{edits}", action):
        return _edited(found[1], bool(found[2]))
    found = whole(rf"(.+?)(?: 명령어?| 옵션)?{_PARTICLE}(?: (?:직접 )?(?:사용|실행|쓰))?", action)
    return Meaning("command", commands) if found and (commands := commands_named(_items(found[1]))) else None


def _edited(what: str, by_hand: bool) -> Meaning | None:
    if whole(r"(?:기존의? |이미 |적용된 |DB )*(?:마이그레이션|migrations?)(?: 파일| 폴더)?", what):
        return Meaning("migrations", by_hand=by_hand)
    if whole(r"(?:자동 ?)?생성된? (?:파일|코드)", what):
        return Meaning("generated")
    found = whole(
        r"(.+?)(?: ?(?:폴더|디렉[터토]리))?(?: ?(?:안의?|아래의?|내의?|하위의?|의))?(?: (?:기존 )?파일들?)?", what
    )
    return Meaning("edit", paths, by_hand=by_hand) if found and (paths := paths_named(_items(found[1]))) else None


def _required(text: str) -> Iterator[Meaning]:
    topic = r"(?:(?:패키지|의존성)(?: ?(?:관리자?|설치|매니저))?(?:는|은|에는|로는?) )?"
    using = rf"(`[^`]+`|{TOOL})(?:만을?|[을를])?(?: (?:사용{_DO}|쓴다|씁니다|쓰세요|쓸 것))?"
    if found := whole(rf"{topic}(.+?) ?(?:대신에?|말고|[이가] 아니라|[이가] 아닌) {using}", text):
        if commands := commands_named(_items(found[1])):
            yield Meaning("command", commands)
    elif (found := whole(topic + using, text)) and whole(TOOL, tool := found[1].strip("`")) and text != found[1]:
        yield Meaning("only_tool", (tool.lower(),))
    elif found := whole(
        rf"(.+?)(?:하기)? ?전에?는? (?:모든 |전체 )?(?:테스트|(`[^`]+`))[을를가]? {_RUN}{_DO}",
        text,
    ):
        moment = next((key for key, said in _MOMENTS.items() if whole(said, found[1])), None)
        if moment and (not found[2] or is_test_command(found[2])):
            yield Meaning("tests", (moment,))
