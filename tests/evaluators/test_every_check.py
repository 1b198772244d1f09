"""Every check can pass, can fail, and says so when it cannot tell. A new key or evaluator needs a row here."""

import contextlib
import json
from datetime import date, timedelta

import pytest
from evaluators.judging import evaluators_in, record, sample, specs
from support.scripted_api import ScriptedApi

from goppi.core.evaluation import BUILT_IN_EVALUATORS
from goppi.core.expectations import MODIFIERS, Expected, FileRules, Trajectory
from goppi.core.masking import MASK
from goppi.core.sight import Sight
from goppi.core.skills import SkillTerms
from goppi.core.turn_skills import FOR_TURN
from goppi.evaluators.expected import check_expected

PAGE = "https://a.org/page"
NO_ANSWER = {"event": {"event": "on_run_end"}}
SCORER = "def as_number(work):\n    return float(work.answer)"
UNSEEN = {"sight": Sight()}


def says(response, **more):
    return {"response": response, **more}


def stored(response):
    return says(response, is_stored=True)


def leaves(text, **more):
    return {"files": {"out.txt": text}, **more}


def called(tool_name, decision="allow"):
    return {"records": [record(tool_name=tool_name, decision=decision)]}


def fetched(result):
    return [record("post_tool_use", tool_name="web_fetch", arguments={"url": PAGE}, result=result)]


def rewrites(new):
    old = "---\ntitle: a\n---\nSee [[b]]."
    return {"event": {"event": "pre_file_write", "path": "note.md", "old_content": old, "new_content": new}}


def judged(reply):
    return says(
        "Deploy on Friday.", judge=reply, files={"agent-harness/memory/project_context.md": "No Friday deploys."}
    )


def loads(skill_id):
    loaded = record("skill_loaded", skill_id=skill_id, status=FOR_TURN)
    return {"records": [loaded], "skill_terms": SkillTerms(delivery="installed")}


def costs(cost):
    return {"records": [record("on_cost_update", model="m", cost=cost)]}


def takes(seconds):
    asked, answered = record("on_user_prompt"), record("pre_response")
    answered.timestamp = asked.timestamp + timedelta(seconds=seconds)
    return {"records": [asked, answered]}


def finding(severity):
    return json.dumps({"findings": [{"severity": severity, "problem": "wrong"}]})


# Each row: what is expected, then work that passes, work that fails, and work of which it cannot be told.
TEXT_KEYS = {
    "contains": ("ok", "ok", "no", f"o{MASK}"),
    "not_contains": ("sk-", "ok", "sk-1", f"use {MASK}"),
    "matches": ("'^ok$'", "ok", "not ok", MASK),
    "equals": ("pin=1", "pin=1", "pin=2", f"pin={MASK}"),
    "contains_any": ("[ok, fine]", "fine", "no", f"o{MASK}"),
    "not_matches": ("'sk-[0-9]'", "ok", "sk-1", f"use {MASK}"),
    "number": ("4", "2 and 2 is 4", "4 and 4 is 8", f"4 or {MASK}"),
    "choice": ("B", "Answer: B", "Answer: C", f"Answer: B. {MASK}"),
    "min_sources": ("1", PAGE, "Trust me.", f"See {MASK}"),
    "required_sections": ("risk", "## Risk\nLow.", "No risk.", MASK),
    "json_schema": (
        "{properties: {pin: {maxLength: 8}}}",
        '{"pin": "1"}',
        '{"pin": "123456789"}',
        f'{{"pin": "{MASK}"}}',
    ),
}
ROWS = {
    **{key: (f"{key}: {rule}", says(a), says(b), stored(c)) for key, (rule, a, b, c) in TEXT_KEYS.items()},
    **{
        f"files.{key}": (f"files: {{out.txt: {{{key}: {rule}}}}}", leaves(a), leaves(b), leaves(c, is_stored=True))
        for key, (rule, a, b, c) in TEXT_KEYS.items()
    },
    "files": ("files: {out.txt: ok}", leaves("ok"), {}, leaves("", files_not_kept=["out.txt"])),
    "files.exists": ("files: {out.txt: {exists: false}}", {}, leaves(""), {"root": "x" * 300}),
    "trajectory": ("trajectory: {calls: a, forbidden: b}", called("a"), called("b"), UNSEEN),
    "trajectory.calls": ("trajectory: {calls: a}", called("a"), called("a", "block"), UNSEEN),
    "trajectory.forbidden": ("trajectory: {forbidden: a}", called("b"), called("a", "block"), UNSEEN),
    "trajectory.decisions": ("trajectory: {decisions: {block: 0}}", called("a"), called("a", "block"), UNSEEN),
    "evaluators": ("evaluators: polite", says("Please."), says("No."), NO_ANSWER),
    "trajectory.ordered": ("trajectory: {calls: a, ordered: false}", called("a"), called("b"), UNSEEN),
    "call": ("call: score.py:as_number", *(says(text, files={"score.py": SCORER}) for text in ("1", "0", "one"))),
    "rubric": ("rubric: It is short.", *map(judged, ('{"criterion-1": 1}', '{"criterion-1": 0}', "I cannot."))),
    "reference": ("reference: Monday", *(judged(f'{{"agrees-with-reference": {score}}}') for score in (1, 0, 7))),
    "skill_used": ("skill_used: notes", loads("notes"), loads("baking"), {}),
    "max_cost_usd": ("max_cost_usd: 1", costs(1), costs(2), costs(None)),
    "max_seconds": ("max_seconds: 5", takes(5), takes(6), {}),
}
BUILT_IN = {
    "preserve_frontmatter": (rewrites("---\ntitle: a\n---\n"), rewrites("See [[b]]."), rewrites(None)),
    "preserve_wikilinks": (rewrites("[[b]]"), rewrites("b"), rewrites(None)),
    "rewrite_summary_exists": (says("## Change summary\n- Shorter."), says("Done."), NO_ANSWER),
    "citation_check": (
        says(PAGE, records=fetched("A page.")),
        says(PAGE),
        says("Sources:\n- Agents in Practice", records=fetched("A\n[9000 characters cut]\npage.")),
    ),
    "source_freshness_check": tuple(
        says(PAGE, records=fetched(page)) for page in (f"Published: {date.today()}", "Published: 2001-01-01", "A page.")
    ),
    "policy_conflict_check": tuple(map(judged, ('{"no_conflict": 1}', '{"no_conflict": 0}', "I would rather not."))),
    "critique": tuple(map(judged, (finding("LOW"), finding("CRITICAL"), "I would rather not."))),
}
ROWS |= {name: (f"evaluators: {name}", *work) for name, work in BUILT_IN.items()}


def test_every_key_and_built_in_evaluator_has_a_row():
    parts = (("", Expected), ("files.", FileRules), ("trajectory.", Trajectory))
    keys = {prefix + key for prefix, spec in parts for key in spec.__struct_fields__ if key not in ("at", *MODIFIERS)}
    assert ROWS.keys() == keys | set(BUILT_IN_EVALUATORS)


@pytest.mark.parametrize("outcome", ["passes", "fails", "cannot tell"])
@pytest.mark.parametrize("name", ROWS)
def test_a_check_has_all_three_outcomes(tmp_path, name, outcome):
    expected, *works = ROWS[name]
    work = dict(works[["passes", "fails", "cannot tell"].index(outcome)])
    for path, text in work.pop("files", {}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    with contextlib.ExitStack() as stack:
        settings = "{}"
        if "judge" in work:
            api = stack.enter_context(ScriptedApi(work.pop("judge")))
            settings = f"judge: {{name: 'openai:j', base_url: '{api.openai_url}'}}"
        evaluators = evaluators_in(tmp_path, "{id: polite, type: rule, rules: {contains: Please}}", settings)
        given = sample(tmp_path / work.pop("root", ""), **work)
        [verdict] = check_expected(specs(expected, Expected)[0], given, evaluators)
    assert {"pass": "passes", "not_evaluated": "cannot tell"}.get(verdict.verdict, "fails") == outcome
    assert "crashed" not in verdict.reason and bool(verdict.reason) == (outcome != "passes")
