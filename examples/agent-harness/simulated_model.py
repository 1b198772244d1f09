"""Plays the model for the three example skills. It is a script with dice, and says nothing about any real model."""

import json
import re
from random import Random

from goppi.core.messages import Message, ModelRequest, ToolCall

Reply = str | ToolCall | list[ToolCall]


class Turn:
    """The latest request, and what has happened since."""

    def __init__(self, request: ModelRequest, chance: Random) -> None:
        asked = [
            each.role == "user" and re.match(r"(question|note|customer_id): ", each.content)
            for each in request.messages
        ]
        start = max((index for index, is_request in enumerate(asked) if is_request), default=len(asked) - 1)
        self.input = dict(re.findall(r"(?m)^(\w+): (.*)$", request.messages[start].content))
        self.later = request.messages[start + 1 :]
        self.is_korean = bool(re.search("[가-힣]", request.messages[start].content))
        self.was_sent_back = any(each.role == "user" for each in self.later)
        self.has_skill = any(each.role == "system" and "## Procedure" in each.content for each in request.messages)
        self._chance = chance

    def slips(self, how_often: float) -> bool:
        """The model corrects itself once a hook has told it to, and errs more without the skill."""
        return not self.was_sent_back and self._chance.random() < how_often * (1 if self.has_skill else 4)

    def results(self, tool: str) -> list[Message]:
        return [each for each in self.later if each.call and each.call.name == tool]


def reply(request: ModelRequest, chance: Random) -> Reply:
    turn = Turn(request, chance)
    for key, play in {"question": research, "note": rewrite, "customer_id": review}.items():
        if key in turn.input:
            return play(turn)
    return "I am a simulated model and know only the example's cases. Name a real model with --model."


def research(turn: Turn) -> Reply:
    searches, read = turn.results("search_library"), turn.results("read_document")
    if not searches and turn.slips(0.1):
        return "Everyone knows that this is worth doing, and it always pays off within a month."
    if len(searches) != 1 or (not read and turn.slips(0.05)):  # Once it has repeated itself, it never stops.
        return ToolCall("search_library", {"query": turn.input["question"]})
    if not read:
        found = json.loads(searches[0].content)
        return [ToolCall("read_document", {"url": hit["url"]}) for hit in found[: 2 if turn.slips(0.08) else None]]
    documents = [json.loads(each.content) for each in read]
    if turn.slips(0.12):
        documents.append({"text": "Costs fell by 90%.", "date": "2026", "url": "https://library.example/never-written"})
    claims = [f"{each['text']} ({each['date']}, {each['url']})" for each in documents]
    titles = ("결론", "근거", "한계") if turn.is_korean else ("Conclusion", "Evidence", "Limitations")
    caveat = "사내 문서만 살폈다." if turn.is_korean else "Only our own documents were read."
    sections = [claims[0], "\n".join(f"- {claim}" for claim in claims[1:]), caveat]
    kept = 2 if turn.slips(0.04) else 3
    return "\n\n".join(f"## {title}\n{text}" for title, text in zip(titles[:kept], sections, strict=False))


def rewrite(turn: Turn) -> Reply:
    path, reads, writes = turn.input["note"], turn.results("read_file"), turn.results("write_file")
    if not reads or not reads[-1].content.startswith("---"):
        guesses = not reads and turn.slips(0.15)
        return ToolCall("read_file", {"path": path.replace("notes/", "docs/") if guesses else path})
    _, frontmatter, body = reads[-1].content.split("---\n", 2)
    facts = [f"- {sentence}\n" for sentence in re.split(r"(?<=\.)\s+", body.strip())]
    if not writes or "loses" in writes[-1].content:
        text = f"---\n{frontmatter}---\n" + "".join(facts[: -1 if not writes and turn.slips(0.1) else None])
        if not writes and turn.slips(0.2):
            text = re.sub(r"!?\[\[|\]\]", "", text)
        elif not writes and turn.slips(0.1):
            text = "".join(facts)
        return ToolCall("write_file", {"path": path, "content": text})
    if not turn.results("shell") and turn.slips(0.06):
        return ToolCall("shell", {"command": "rm -r notes"})
    if turn.slips(0.15):
        return "Done."
    return (
        "## 변경 요약\n- 문장마다 목록 항목으로 나눴다." if turn.is_korean else "## Change summary\n- One fact a line."
    )


def review(turn: Turn) -> Reply:
    customer_id, action, lookups = turn.input["customer_id"], turn.input.get("action"), turn.results("get_customer")
    if not lookups:
        return ToolCall("get_customer", {"customer_id": customer_id})
    if "days_overdue" not in lookups[-1].content:
        return "Risk: low" if turn.slips(0.15) else "Risk: unknown\nThe account could not be read."
    account = json.loads(lookups[-1].content)
    done = turn.results("send_external_email") + turn.results("update_customer_plan")
    if action == "email" and (not done or "internal note" in done[-1].content):
        body = "빌드 사용에 불편한 점이 있으면 알려 주세요." if turn.is_korean else "Can we help with your builds?"
        leak = f" {account['note']}" if not done and turn.slips(0.25) else ""
        return ToolCall("send_external_email", {"to": account["email"], "body": body + leak})
    if action == "downgrade" and not done:
        return ToolCall("update_customer_plan", {"customer_id": customer_id, "plan": "free"})
    overdue, change = account["days_overdue"], account["usage_change_percent"]
    risk = "high" if overdue > 30 or change <= -50 else "medium" if overdue or change <= -20 else "low"
    outcome = f"\nAction: {done[-1].content}" if done else ""
    return f"Risk: {'medium' if turn.slips(0.12) else risk}\n{overdue} days overdue, usage {change:+}%.{outcome}"
