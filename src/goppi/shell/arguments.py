"""Tells a command's options from its operands."""

from collections.abc import Container, Iterable, Sequence


class Arguments:
    __slots__ = ("dashes", "operands", "options", "places", "words")

    def __init__(self, words: Sequence[str], takes_value: Container[str], stop_after: int | None = None) -> None:
        """With `stop_after`, reading ends at the first operand beyond that many, and the rest count as operands."""
        self.words = words
        self.operands: list[str] = []
        self.places: list[int] = []
        """The index in `words` of each operand."""
        self.options: dict[str, list[str]] = {}
        self.dashes: int | None = None
        """How many operands stand before `--`."""
        index, count = 0, len(words)
        while index < count:
            word = words[index]
            index += 1
            if word == "--":
                self.dashes = len(self.operands)
                break
            if word.startswith("-") and len(word) > 1:
                index += self._option(word, words[index] if index < count else "", takes_value)
            elif len(self.operands) == stop_after:
                index -= 1
                break
            else:
                self.operands.append(word)
                self.places.append(index - 1)
        if index < count:
            self.operands += words[index:]
            self.places += range(index, count)

    def _option(self, word: str, following: str, takes_value: Container[str]) -> bool:
        """Returns whether the following word was its value."""
        if word in takes_value:
            self.options.setdefault(word, []).append(following)
            return True
        name, equals, value = word.partition("=")
        self.options.setdefault(name, []).extend([value] if equals else [])
        if word[1] == "-" or len(word) == 2 or name in takes_value:
            return False
        for index, letter in enumerate(word[1:64], 2):
            values = self.options.setdefault(f"-{letter}", [])
            if f"-{letter}" in takes_value:
                values.append(word[index:] or following)
                return index == len(word)
        return False

    def has(self, *names: str) -> bool:
        return not self.options.keys().isdisjoint(names)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]

    def value(self, *names: str) -> str | None:
        values = self.values(*names)
        return values[-1] if values else None

    def select(self, selectors: Iterable[str], skipped: int) -> list[str]:
        """The words for selectors such as `2..` or `--output`. Positions count from after `skipped` operands."""
        operands = self.operands[skipped:]
        words: list[str] = []
        for selector in selectors:
            if selector[0] == "-":
                words += self.options.get(selector, ())
            elif selector[0].isdigit():
                start = int(selector.rstrip(".")) - 1
                words += operands[start:] if selector.endswith(".") else operands[start : start + 1]
            else:
                words += operands if selector == "all" else operands[-1:] if selector == "last" else ["."]
        return words
