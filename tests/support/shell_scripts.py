"""Writes random scripts that only set variables and print them. Nothing in them can change a file."""

import random
from shlex import quote

NAMES = ("A", "B", "C")
ENVIRON = {"C": "/c", "HOME": "/home/none"}


class Writer:
    """Each `printf` that shows values has a number of its own. `coin` is a test whose result goppi cannot know."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shows = self.functions = 0

    def script(self):
        return "\n".join([*(self.statement(3, ()) for _ in range(self.random.randint(2, 5))), self.show()])

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def name(self):
        return self.pick(*NAMES)

    def plain(self):
        return self.pick("a", "/t/b", "c.d", "e/", "/f")

    def coin(self):
        return self.pick("(( 1 ))", "(( 0 ))")

    def parameter(self):
        name = self.name()
        return self.pick(
            *[f"${name}", f"${{{name}}}"] * 3,
            lambda: f"${{{name}{self.pick(':-', '-', ':+', '+', ':=')}{self.pick('', self.plain, '$' + self.name())}}}",
            lambda: f"${{{name}{self.pick('%/*', '##*/', '%.d', '#/', '%/', ':?', '[0]', '[1]')}}}",
            lambda: self.pick("$1", "$2", "${1:-g}", "$#", "$*", "$PWD"),
        )

    def word(self, depth=1):
        return self.pick(
            self.plain,
            self.plain,
            self.parameter,
            lambda: f'"{self.parameter()}"',
            lambda: f'"{self.parameter()}/x"',
            lambda: f"{self.parameter()}/{self.parameter()}/y",
            lambda: self.pick("''", "'$A'", '"h i"', r"\$B", r'"\$B"', "~/j", f"''${self.name()}"),
            lambda: f'"$( {self.output(depth - 1)})"' if depth else self.plain(),
        )

    def output(self, depth):
        text = f"printf %s {self.word(depth)}"
        return self.pick(text, f"{self.test()} && {text}", f"{self.name()}=k; {text}", f"{text}; {self.coin()}")

    def test(self):
        name = self.name()
        return self.pick(
            *[self.coin] * 4,
            "true",
            "false",
            f'[ -n "${name}" ]',
            f'[ -z "${{{name}:-}}" ]',
            f"[ -n ${name} ]",
            f'! test "${name}" = a',
            f"[[ ${name} == /* || -z ${self.name()} ]]",
        )

    def show(self):
        self.shows += 1
        words = self.pick(self.word, f'"${self.name()}"', f'"${self.name()}"', '"$@"', f'"${{{self.name()}[@]}}"')
        return f"printf '%s|' @{self.shows} {words} @ >&2"

    def simple(self, within):
        name = self.name()
        return self.pick(
            *[self.show] * 5,
            *[lambda: f"{name}={self.word()}"] * 5,
            lambda: f"export {name}={self.word()}",
            lambda: f"{'local' if 'function' in within else 'declare'} {name}{self.pick('', '=' + self.plain())}",
            lambda: self.pick(f"unset {name}", f"export {name}", f"export -n {name}", f"{name}+=l", f"{name}="),
            lambda: self.pick(f"{name}=({self.word()} m)", f"read -r {name} <<< {self.word()}", "shift"),
            lambda: self.pick("set -e", "set -u", "set +eu", "set -a", f"set -- {self.word()} n"),
            lambda: self.pick("cd /", "cd /usr", "cd /never-made", f'cd "${name}"', "cd /never-made || exit"),
            lambda: self.pick(f"printf -v {name} %s {self.word()}", f"{name}={self.word()} {self.name()}=${name}"),
            lambda: f"{self.test()} && {self.jump(within)}",
        )

    def jump(self, within):
        in_loop = ["break", "continue"] * 2 * ("loop" in within)
        return self.pick("exit 1", "exit 0", *in_loop, *["return", "return 1"] * 2 * ("function" in within))

    def block(self, depth, within):
        return "\n".join(self.statement(depth - 1, within) for _ in range(self.random.randint(1, 3)))

    def function(self, depth):
        self.functions += 1
        name, prefix = f"f{self.functions}", self.pick("", "", f"{self.name()}=o ")
        return f"{name}() {{\n{self.block(depth, ('function',))}\n}}\n{prefix}{name} {self.word()}"

    def nested(self, depth):
        text = quote(self.block(depth, ()))
        return self.pick(
            f"bash -c {text}",
            f"bash -c {text} name {self.word()}",
            f"{self.name()}={self.word()} bash -c {text}",
            f"env -u {self.name()} {self.name()}=p bash -c {text}",
            f"env -i bash -c {text}",
            f"eval {text}",
            lambda: f'''bash -c "{self.name()}=q; printf '%s|' @0 \\"\\${self.name()}\\" '${self.name()}' @ >&2"''',
            lambda: f'bash <<END{depth}\nA=r; printf \'%s|\' @0 "\\${self.name()}" "${self.name()}" @ >&2\nEND{depth}',
        )

    def statement(self, depth, within):
        if depth <= 0 or self.random.random() < 0.55:
            return self.simple(within)

        def block(*more):
            return self.block(depth, within + more)

        return self.pick(
            lambda: f"{self.test()} {self.pick('&&', '||')} {self.simple(within)}",
            lambda: f"{self.test()} && {self.simple(within)} || {self.simple(within)}",
            lambda: f"if {self.test()}; then\n{block()}\nfi",
            lambda: f"if {self.test()}; then\n{block()}\nelif {self.test()}; then\n{block()}\nelse\n{block()}\nfi",
            lambda: f'case "${self.name()}" in\n"") {block()}\n;;\n/*|a) {block()}\n;;\nesac',
            lambda: f"for {self.name()} in {self.word()} {self.pick('', 's')}; do\n{block('loop')}\ndone",
            lambda: f"n{depth}=0\nwhile (( n{depth}++ < {self.pick(0, 1, 4)} )); do\n{block('loop')}\ndone",
            lambda: f"(\n{self.block(depth, ())}\n)",
            lambda: f"printf '%s\\n' t | {{\nread {self.name()}\n{self.block(depth, ())}\n}}",
            lambda: f"(\ntrap {quote(self.show())} EXIT\n{self.block(depth, ())}\n)",
            lambda: f"while read -r {self.name()}; do\n{block('loop')}\ndone <<< $'u\\n\\n/v'",
            lambda: self.function(depth),
            lambda: self.nested(depth),
            lambda: self.nested(depth),
        )
