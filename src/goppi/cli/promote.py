import sys

import click

from goppi.cli.common import json_option, open_harness, print_json, say, short_path
from goppi.cli.run_choice import exit_if_unreadable, run_filter_options
from goppi.core.text import one_line
from goppi.core.wording import counted, some
from goppi.learning.promotion.drafts import Draft
from goppi.learning.promotion.promoting import DEFAULT_MIN_RUNS, Promotion, accept, choose, draft_remedies
from goppi.runs.index import RunFilter, choose_runs

_SHOWN_OF_A_KIND = 5


@click.command()
@click.argument("drafts", nargs=-1)
@click.option("--accept", "accepts", is_flag=True, help="Write the named drafts into the workspace.")
@click.option(
    "--min-runs", type=click.IntRange(1), default=DEFAULT_MIN_RUNS, show_default=True, help="What counts as repeated."
)
@run_filter_options
@json_option
def command(drafts: tuple[str, ...], accepts: bool, min_runs: int, chosen: RunFilter, as_json: bool) -> None:
    """Draft remedies for what keeps happening: a hook, a fixture case, a skill or a memory entry.

    Name DRAFTS to see them in full. Nothing changes until you add --accept.
    """
    if accepts and not drafts:
        raise click.UsageError("Name the drafts to accept, as in: goppi promote --accept hook-1a2b3c")
    harness = open_harness(needs_project=accepts)
    run_ids = choose_runs(harness.store, harness.policy.folder, (), chosen)
    promotion = draft_remedies(harness.policy, harness.store, run_ids, min_runs)
    if drafts:
        promotion.drafts = choose(promotion.drafts, drafts)
    if accepts:
        changed = dict.fromkeys(path for draft in promotion.drafts for path in accept(draft, harness.policy.folder))
        if as_json:
            print_json({"accepted": promotion.drafts, "files": list(changed)})
        else:
            say("\n".join(f"Wrote {short_path(path)}" for path in changed))
    elif as_json:
        print_json(promotion)
    else:
        _print_drafts(promotion, min_runs, in_full=bool(drafts))
    exit_if_unreadable(promotion.unreadable)


def _print_drafts(promotion: Promotion, min_runs: int, in_full: bool) -> None:
    if not promotion.drafts:
        say(f"In {counted(promotion.runs, 'run')}, nothing new happened {min_runs} times or more.")
        return
    for kind in dict.fromkeys(draft.kind for draft in promotion.drafts):
        drafts = [draft for draft in promotion.drafts if draft.kind == kind]
        for draft in drafts if in_full else drafts[:_SHOWN_OF_A_KIND]:
            _print_draft(draft, in_full)
        if not in_full and len(drafts) > _SHOWN_OF_A_KIND:
            say(f"and {len(drafts) - _SHOWN_OF_A_KIND} more of kind {kind} (--json)\n", dim=True)
    seeing = "" if in_full else "`goppi promote ID` shows a draft, and "
    say(f"Nothing was changed. {seeing}`goppi promote --accept {promotion.drafts[0].id}` writes it.", dim=True)


def _print_draft(draft: Draft, in_full: bool) -> None:
    say(f"{draft.id}  {one_line(draft.title, 300)}", bold=True)
    shown = sys.maxsize if in_full else 2
    say(f"  Runs: {some([*map(one_line, draft.runs)], shown)}")
    if replay := draft.replay:
        say(f"  Replay: it refuses {counted(replay.calls, 'call')} and catches {counted(len(replay.caught), 'run')}.")
        say(f"  Passing runs disturbed: {some([*map(one_line, replay.disturbed)], shown) or 'none'}")
    if in_full:
        say(f"\n# {draft.file}\n{draft.content.rstrip()}")
    say()
