"""Random files, and patches for them with the slips that models make. Every path stays in the folder."""

import random

NAMES = ["a.txt", "b.txt", "sub/c.txt", "한 글.txt"]
LINES = [
    *("one", "two", "three", "one", "", "", "  one", "two  ", "\tone", "def f():", "}", "+plus", "-minus", "@@ at"),
    *(
        "a—b",
        "a-b",
        "“q”",
        '"q"',
        "x\u00a0y",
        "x\u3000y",
        "x\u2009y",
        "x y",
        "a\x0cb",
        "a\u2028b",
        "one\x1c",
        "one\x85",
    ),
    *("*** End Patch", "*** Delete File: b.txt", "*** End of File"),
]
STRAYS = [
    *("", " ", "@@", "@@ ", " @@", "@@ one", "@@one", "@@ -1,2 +1,2 @@", "*** End of File", " *** End of File", "one"),
    *(
        "*** End Patch",
        "*** Begin Patch",
        "*** Move to: m.txt",
        " *** Move to: m.txt",
        "*** Environment ID: x",
        "+",
        "-",
    ),
    *("*** Delete File: b.txt", " *** Delete File: b.txt", "\t*** Add File: n.txt", "*** Add File:n.txt", "EOF"),
]
BLANKS = [" ", "  ", "\t", "\r", "\u00a0", "\u3000", "\x1c", "\x85", "\ufeff"]


def case(seed):
    """The files, by name, and a patch."""
    choose = random.Random(seed)
    texts = {name: choose.choices(LINES, k=choose.randint(0, 7)) for name in NAMES if choose.random() < 0.9}
    body = [line for _ in range(choose.choice([1, 1, 2, 3])) for line in _section(choose, texts)]
    lines = ["*** Begin Patch", *body, "*** End Patch"]
    for _ in range(choose.choice([0, 0, 1, 1, 2, 3])):
        _slip(choose, lines)
    patch = choose.choice(["\n"] * 9 + ["\r\n"]).join(lines) + choose.choice(["", "\n", "\n\n"])
    if choose.random() < 0.05:
        patch = f"<<'EOF'\n{patch.strip()}\nEOF\n"
    return {name: _saved(choose, each) for name, each in texts.items()}, patch


def _saved(choose, lines):
    ending = choose.choice(["\n"] * 6 + ["\r\n"])
    start = "\ufeff" if choose.random() < 0.05 else ""
    return start + ending.join(lines) + (ending if lines and choose.random() < 0.85 else "")


def _section(choose, texts):
    name, kind = choose.choice(NAMES), choose.random()
    spelt = choose.choice([name] * 6 + [f"./{name}", f"sub/../{name}", f" {name}"])
    if kind < 0.15:
        return [f"*** Add File: {spelt}", *(f"+{line}" for line in choose.choices(LINES, k=choose.randint(0, 3)))]
    if kind < 0.25:
        return [f"*** Delete File: {spelt}"]
    lines, old, at = [f"*** Update File: {spelt}"], texts.get(name, []), 0
    if choose.random() < 0.2:
        lines.append(f"*** Move to: {choose.choice([*NAMES, 'new/d.txt'])}")
    for index in range(choose.choice([1, 1, 2, 3])):
        at = choose.randint(min(at, len(old)), len(old))
        if index or choose.random() < 0.8:
            lines.append(f"@@ {old[at - 1]}" if at and choose.random() < 0.4 else "@@")
        for line in old[at : (at := at + choose.randint(0, 3))]:
            lines.append(choose.choice(" -") + choose.choice([line] * 5 + [line.strip(), _plain(line)]))
        lines += (f"+{line}" for line in choose.choices(LINES, k=choose.choice([0, 1, 1, 2])))
        if choose.random() < 0.15:
            lines.append("*** End of File")
    return lines


def _plain(line):
    return line.translate(str.maketrans("—“”\u00a0\u3000\u2009", '-""   '))


def _slip(choose, lines):
    at, kind = choose.randrange(len(lines)), choose.random()
    if kind < 0.45:
        lines.insert(max(at, 1), choose.choice(STRAYS))
    elif kind < 0.65:
        lines[at] += choose.choice(BLANKS)
    elif kind < 0.8:
        lines[at] = choose.choice(BLANKS) + lines[at]
    elif kind < 0.9:
        lines[at] = lines[at].strip()
    elif len(lines) > 2:
        del lines[at]
