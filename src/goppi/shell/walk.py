"""Follows a script's statements in order. Each step returns the states in which it may leave the shell."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from tree_sitter import Node

from goppi.shell import branches, simple, variables
from goppi.shell.dispatch import dispatch
from goppi.shell.file_texts import FileText
from goppi.shell.follower import Follower, Redirects
from goppi.shell.lists import Link, links_of
from goppi.shell.output import NOTHING, as_values, only_text, passed_on, with_printed
from goppi.shell.redirects import REDIRECTS, Redirect, expand_redirects, redirected
from goppi.shell.scope import ARGUMENTS, INPUT, PRINTED, ExitStates, Function, Scope, merge
from goppi.shell.started.files import files_just_read
from goppi.shell.started.findings import excuse_doubts, put_down_to, settle
from goppi.shell.syntax import Unreadable, parse
from goppi.shell.ways import Way
from goppi.shell.words import Expander

T = TypeVar("T")

_MANY_NAMES = 150
_LISTS = frozenset({"list", "pipeline", "negated_command", "redirected_statement"})


class Walker(Follower):
    def program(self, text: str, scope: Scope) -> None:
        self.script = script = parse(text)
        scope.bind(INPUT, NOTHING)  # An agent's shell has no input.
        outcome = self.sequence(script.root.children, scope)
        if self.traps or self.uncalled:
            scope = self._end(outcome, 0).last
        while self.uncalled:  # The shell may outlive this call, and with it the function.
            start = scope.having(INPUT, as_values(None))
            outcome = simple.call_function(self, self.uncalled.popitem()[1], scope.new_shell().values(ARGUMENTS), start)
            self._end(outcome, 0)

    def in_file(self, step: Callable[["Walker"], T], name: str) -> T | None:
        """Follows what a file holds. None if it is too long or tangled to get to the end, which needs no approval."""
        ledger, reader = self.ledger, copy.copy(self)
        reader.is_in_file, reader.uncalled = True, {}
        reader.jumps, reader.traps, reader.frames = self.jumps.copy(), self.traps.copy(), self.frames.copy()
        since, commands = len(ledger.effects), len(ledger.commands)
        before = ledger.command, ledger.probing, ledger.elsewhere
        result = None
        try:
            result = step(reader)
            self.jumps = reader.jumps
            self.traps = reader.traps if self.is_in_file else self.traps
        except (Unreadable, RecursionError):
            self.reading.has_gaps, ledger.command = True, before[0]
            ledger.add("run", "reversible", f"runs {name}, which cannot be followed to its end")
        ledger.command, ledger.probing, ledger.elsewhere = before
        if not self.is_in_file:
            settle(ledger, self.reading, since, commands, before[0], name)
        return result

    def run_text(self, text: str, scope: Scope, stdin: str | None, in_this_shell: bool) -> str | None:
        """Leaves `scope` in the state in which the text ends."""
        if isinstance(text, FileText) and text.is_stored:
            return self.in_file(lambda reader: reader._run_stored(text, scope, stdin, in_this_shell), text.file)
        return self._run_text(text, scope, stdin, in_this_shell)

    def _run_stored(self, text: str, scope: Scope, stdin: str | None, in_this_shell: bool) -> str | None:
        if self.open_texts.count(text) > 2:  # A script may well start itself once or twice, with other arguments.
            raise Unreadable("starts itself")
        self.open_texts += (text,)
        return self._run_text(text, scope, stdin, in_this_shell)

    def _run_text(self, text: str, scope: Scope, stdin: str | None, in_this_shell: bool) -> str | None:
        start = scope.copy()
        if not in_this_shell:
            start.bind(INPUT, as_values(stdin))
        outer = self.frames, self.is_tested
        self.frames, self.is_tested = outer if in_this_shell else ([], False)
        step = partial(self._text_or_another, text)
        outcome = step(start) if in_this_shell else self._apart(step, start.having(PRINTED, NOTHING))
        self.frames, self.is_tested = outer
        scope.become(outcome.ok or outcome.last)
        scope.if_failed = outcome.failed
        scope.succeeds = None if bool(outcome.ok) == bool(outcome.failed) else bool(outcome.ok)
        if in_this_shell:
            return ""
        printed = passed_on(outcome)
        is_sure = not outcome.ok or len(outcome.ok.values(PRINTED)) == 1
        return only_text(printed) if is_sure else None

    def run_words(self, words: list[str], scope: Scope, stdin: str | None) -> str | None:
        self.enter()
        self.spend(len(words) // 20)
        since, command, fed_files = len(self.ledger.effects), len(self.ledger.commands), self.fed_files
        self.fed_files = (files_just_read(self.ledger) or fed_files) if stdin is None else []
        output = dispatch(self, words, scope, stdin)
        self.fed_files = fed_files
        if self.is_in_file:
            excuse_doubts(self.ledger, since, command, words, scope.remote)
        self.leave()
        return output

    def substitute(self, code: Node | str, scope: Scope) -> ExitStates:
        start = scope.having(PRINTED, NOTHING).having(INPUT, as_values(None))
        start.options -= {"errexit", "errexit?"}
        step = partial(self._text, code) if isinstance(code, str) else partial(self.sequence, code.children)
        ledger = self.ledger
        ledger.substitutions += 1
        try:
            return self._apart(step, start)
        finally:
            ledger.substitutions -= 1

    def instead_of(self, text: str) -> list[tuple[str, str]]:
        """Each other text that a written file may hold in place of this one, with the mishap that leads to it."""
        return [
            (text.replace(part, other, 1), mishap)
            for part, others in self.other_texts.items()
            if part in text and (part or not text)
            for other, mishap in others
        ]

    def walk(self, node: Node, scope: Scope, redirects: Redirects = ()) -> ExitStates:
        origin, since = self.script.origin, len(self.ledger.effects)
        if origin is not None and origin.is_stored and not self.is_in_file:  # A function from a file that was sourced.
            ended = self.in_file(lambda reader: reader.walk(node, scope, redirects), origin.file)
            return ended or ExitStates.of(scope, None)
        self.enter()
        if len(scope.bindings) > _MANY_NAMES:  # Joining two states takes time for each name.
            self.spend((len(scope.bindings) - _MANY_NAMES) // 20)
        kind = node.type
        if kind == "command" or (kind == "redirected_statement" and node.children[0].type in REDIRECTS):
            outcome = simple.command(self, node, scope, redirects)
        elif kind in _LISTS:
            outcome = self._list(links_of(node, redirects), scope)
        else:
            probing, step = self.ledger.probing, partial(_STEPS.get(kind, branches.arithmetic), self, node)
            outcome = self._redirecting(step, scope, redirects) if redirects else step(scope)
            self.ledger.probing = probing
        if origin is not None and len(self.ledger.effects) > since:
            put_down_to(self.ledger, since, self.script.place(node))
        self.leave()
        return outcome

    def sequence(self, nodes: Sequence[Node], scope: Scope) -> ExitStates:
        outcome = ExitStates.of(scope)
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            if not node.is_named or node.type == "comment":
                continue
            start, step = outcome.either, partial(self.walk, node)
            if start and start.cwd_if_cd_fails:
                start = start.copy()
                start.cwd, start.cwd_if_cd_fails = start.cwd_if_cd_fails or "", None
            if following and following.type == "&":
                step = partial(self._in_background, node)
            outcome = self.follow(step, start, outcome.last)
        return outcome

    def _text(self, text: str, scope: Scope) -> ExitStates:
        self.enter()
        self.spend(len(text) // 200)
        outer, self.script, since = self.script, parse(text, is_expanded=True), len(self.jumps)
        outcome = self.sequence(self.script.root.children, scope)
        self.script = outer
        self.leave()
        return outcome if self.frames else self.land(outcome, since, "return")

    def _text_or_another(self, text: str, scope: Scope) -> ExitStates:
        since, others = len(self.ledger.effects), self.instead_of(text)
        outcome = self._text(text, scope)
        for other, mishap in dict.fromkeys(others):
            draft = self.start_again()
            outcome = outcome.merged(self._text(other, scope), mishap)
            self.end_again(draft, since, mishap)
        return outcome

    def _apart(self, step: Callable[[Scope], ExitStates], scope: Scope) -> ExitStates:
        """Follows a step to the end of a process of its own, and returns that process's last states."""
        outer, since = (self.traps, self.loops), len(self.jumps)
        self.traps, self.loops = [], 0
        outcome = self._end(step(scope), since)
        self.traps, self.loops = outer
        return outcome

    def _end(self, outcome: ExitStates, since: int) -> ExitStates:
        outcome = self.land(outcome, since, "exit", "return")
        first, done = len(self.ledger.effects), set()
        while self.traps:
            text, mishap = self.traps.pop(0)
            if text not in done:
                done.add(text)
                draft = self.start_again() if mishap else None
                self._text(text, outcome.either or outcome.last)
                if draft:
                    self.end_again(draft, first, mishap)
        del self.jumps[since:]
        return outcome

    def _subshell(self, step: Callable[[Scope], ExitStates], scope: Scope) -> ExitStates:
        ok, failed, last = (end and scope.after_subshell(end) for end in self._apart(step, scope))
        return ExitStates(ok, failed, last or scope) if ok or failed else ExitStates.of(last or scope, None)

    def _in_background(self, node: Node, scope: Scope) -> ExitStates:
        return ExitStates.of(self._subshell(partial(self.walk, node), scope).either or scope)

    def _redirecting(self, step: Callable[[Scope], ExitStates], scope: Scope, redirects: Redirects) -> ExitStates:
        def expand(expander: Expander, way: Way) -> list[Redirect]:
            way.settle_place()
            return expand_redirects(redirects, self.script, expander)[0]

        return self.each_way(scope, expand, lambda way, opened: redirected(self, opened, way.scope, step))

    def _list(self, links: list[Link], scope: Scope) -> ExitStates:
        probing, was_tested = self.ledger.probing, self.is_tested
        outcome = ExitStates.of(scope)
        for at, link in enumerate(links):
            has_fallback = any(later.is_fallback for later in links[at + 1 : at + 9])
            self.ledger.probing = probing or has_fallback or link.is_negated
            self.is_tested = was_tested or link.is_negated or link is not links[-1]
            start = outcome.failed if link.is_fallback else outcome.ok
            ok, failed, last = self.follow(partial(self._pipeline, link), start, outcome.last)
            ok, failed = (failed, ok) if link.is_negated else (ok, failed)
            if link.is_fallback:
                outcome = ExitStates(merge(outcome.ok, ok), failed, last)
            else:
                outcome = ExitStates(ok, merge(failed, outcome.failed), last)
        self.ledger.probing, self.is_tested = probing, was_tested
        return outcome

    def _pipeline(self, link: Link, scope: Scope) -> ExitStates:
        *earlier, (node, redirects) = link.stages
        if not earlier:
            return self.walk(node, scope, redirects)
        given, may_fail = scope.values(INPUT), False
        for stage, own in earlier:
            start = scope.having(INPUT, given).having(PRINTED, NOTHING)
            outcome = self._apart(partial(self.walk, stage, redirects=own), start)
            given, may_fail = passed_on(outcome), may_fail or bool(outcome.failed)
        outcome = self._subshell(partial(self.walk, node, redirects=redirects), scope.having(INPUT, given))
        if may_fail and scope.may_have("pipefail"):
            outcome = outcome._replace(failed=outcome.either)
        return self.checked(outcome.having(INPUT, scope.values(INPUT)))

    def _group(self, node: Node, scope: Scope) -> ExitStates:
        if node.children[0].type == "((":
            return self.checked(branches.arithmetic(self, node, scope))
        if node.type == "subshell":
            return self.checked(self._subshell(partial(self.sequence, node.children), scope))
        return self.sequence(node.children, scope)

    def _function(self, node: Node, scope: Scope) -> ExitStates:
        name, scope = self.script.text(node.named_children[0]), scope.copy()
        is_exported = name in scope.functions and scope.functions[name].is_exported
        self.uncalled[node.id] = function = Function(node, self.script, is_exported)
        scope.functions = scope.functions | {name: function}
        return ExitStates.of(scope)

    def _bare_redirect(self, node: Node, scope: Scope) -> ExitStates:
        """As in `$(<file)`."""

        def prints_input(inner: Scope) -> ExitStates:
            is_read = inner.values(INPUT) is not scope.values(INPUT)
            return ExitStates.of(with_printed(inner, inner.values(INPUT)) if is_read else inner, None)

        return self._redirecting(prints_input, scope, [node])


_STEPS: dict[str, Callable[[Walker, Node, Scope], ExitStates]] = {
    **dict.fromkeys(("compound_statement", "do_group", "subshell"), Walker._group),
    **dict.fromkeys(("variable_assignment", "variable_assignments"), variables.assignment),
    **dict.fromkeys(("while_statement", "c_style_for_statement"), branches.while_loop),
    "case_statement": branches.case,
    "declaration_command": variables.declaration,
    "file_redirect": Walker._bare_redirect,
    "for_statement": branches.for_loop,
    "function_definition": Walker._function,
    "if_statement": branches.choice,
    "test_command": branches.test,
    "unset_command": variables.unset,
}
