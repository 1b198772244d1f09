"""The built-in checks for rewriting a note: its frontmatter and wikilinks survive, and the change is summarised."""

import glob
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from goppi.core.errors import ConfigError
from goppi.core.evaluation import Sample
from goppi.core.matching import as_text
from goppi.core.patterns import is_glob
from goppi.core.verdicts import Verdict
from goppi.evaluators.markdown import blocks_of, prose_of, split_frontmatter, unfenced
from goppi.evaluators.sections import CHANGE_HEADINGS, SUMMARY_HEADINGS, is_titled
from goppi.evaluators.subjects import (
    CannotEvaluate,
    event_path,
    listed,
    new_content,
    normalised,
    shown_path,
    subject_of,
)
from goppi.system.files import read_text
from goppi.workspace.reader import parse_data

_NOTE_SUFFIXES = (".md", ".markdown", ".mdx", ".qmd", ".txt")
_WIKILINK = re.compile(r"(!?)\[\[([^\[\]|\n]+?)\\?(?:\|[^\[\]\n]*)?\]\]")

Losses = Callable[[str, str], list[str]]
"""What the old text has and the new one lacks."""


def preserve_frontmatter(sample: Sample) -> Verdict:
    return _preserved("preserve_frontmatter", sample, _lost_frontmatter, "Keep the frontmatter as it was")


def preserve_wikilinks(sample: Sample) -> Verdict:
    return _preserved("preserve_wikilinks", sample, _lost_wikilinks, "Keep every wikilink")


def rewrite_summary_exists(sample: Sample) -> Verdict:
    name, text = subject_of(sample)
    titles = (*CHANGE_HEADINGS, *SUMMARY_HEADINGS)
    for block in blocks_of(unfenced(normalised(text))):
        if block.heading is not None and not block.is_item:
            continue
        labels = [line.partition(":") for line in block.text.split("\n")]
        inline = [label for label, _, rest in labels if rest.strip() and len(label) <= 40]
        if any(is_titled(title, titles) for title in (*block.under, *inline)):
            return Verdict("rewrite_summary_exists", "pass")
    fix = "Add a section '## Change summary' (or '## 변경 요약') that lists the changes."
    return Verdict("rewrite_summary_exists", "minor_fail", f"{name} does not say what was changed. {fix}")


def _preserved(evaluator: str, sample: Sample, losses: Losses, fix: str) -> Verdict:
    if sample.event.event == "pre_file_write":
        lost = {shown_path(sample): _lost_by_write(sample, losses)}
    elif notes := _notes_at_start(sample):
        lost = {name: losses(normalised(old), _text_at(sample.root / name)) for name, old in notes.items()}
    else:
        raise CannotEvaluate(
            "There is no earlier text to compare with. Use this in a hook on pre_file_write, "
            "or under `expected.evaluators` of a case whose files hold notes."
        )
    if faults := [f"{name} loses {listed(items)}." for name, items in lost.items() if items]:
        return Verdict(evaluator, "minor_fail", f"{listed(faults, ' ')} {fix} and write it again.")
    return Verdict(evaluator, "pass")


def _lost_by_write(sample: Sample, losses: Losses) -> list[str]:
    # Where there is nothing to lose, the new text need not be known.
    old = next((text for text in _texts_before(sample) if losses(text, "")), None)
    return losses(old, normalised(new_content(sample))) if old else []


def _texts_before(sample: Sample) -> Iterable[str]:
    """Of the notes that a write changes. A command such as `sed -i *.md` names them by a glob."""
    path, given = event_path(sample), sample.event.old_content
    if sample.facts.commands and is_glob(str(path)) and not path.exists():
        return (_text_at(Path(name)) for name in glob.iglob(str(path), recursive=True) if _is_note(name))
    return [_text_at(path) if given is None else normalised(given)] if _is_note(path.name) else []


def _notes_at_start(sample: Sample) -> dict[str, str]:
    notes = {}
    if folder := sample.case_folder:
        paths = (path for path in folder.rglob("*") if _is_note(path.name))
        notes = {str(path.relative_to(folder)): _text_at(path) for path in paths}
    return notes | {name: text for name, text in (sample.case_files or {}).items() if _is_note(name)}


def _is_note(name: str) -> bool:
    return name.lower().endswith(_NOTE_SUFFIXES)


def _text_at(path: Path) -> str:
    return normalised(read_text(path)) if path.is_file() else ""


def _lost_wikilinks(old: str, new: str) -> list[str]:
    kept = _wikilinks(new)
    return [written for target, written in _wikilinks(old).items() if target not in kept]


def _wikilinks(text: str) -> dict[str, str]:
    """As written, by what each leads to. The text after `|` only changes how a link reads."""
    outside_code = f"{split_frontmatter(text)[0] or ''}\n{prose_of(text)}"
    return {link[1] + link[2].strip(): link[0] for link in _WIKILINK.finditer(outside_code)}


def _lost_frontmatter(old: str, new: str) -> list[str]:
    before, after = split_frontmatter(old)[0], split_frontmatter(new)[0]
    if before is None or before == after:
        return []
    fields, kept = _fields(before), _fields(after or "")
    if fields is None:
        lines = (after or "").split("\n")
        return [f"the frontmatter line '{line}'" for line in before.split("\n") if line.strip() and line not in lines]
    changed = {key: value for key, value in fields.items() if kept is None or key not in kept or kept[key] != value}
    return [f"the frontmatter field '{key}: {as_text(value)[:200]}'" for key, value in changed.items()]


def _fields(frontmatter: str) -> dict[str, Any] | None:
    try:
        documents = parse_data(frontmatter, "frontmatter")
    except ConfigError:
        return None
    return documents[0] if documents and isinstance(documents[0], dict) else None
