"""`choice` reads the letter that a person would say the answer picks, and never a word that looks like one."""

import string

import pytest
from evaluators.judging import check

from goppi.core.errors import ConfigError

PICKS = {
    "B": [
        "B",
        "b.",
        "(b)",
        "**B**",
        "B) Paris",
        "B. Paris\n\nIt lies on the Seine.",
        "Option B: Paris",
        "B - Paris",
        "A is too far north, so the answer is B.",
        "**Answer:** (B) Paris",
        "answer: b",
        "The correct option is:\n\n**B. Paris**",
        "## Final Answer\nB",
        "Answer: A. No, wait.\nAnswer: B",
        "The answer is B. A tempting answer is C.",
        "The answer is B, and A is wrong.",
        "The answer is B, I think.",
        r"So $\boxed{\text{B}}$",
        "<answer>B</answer>",
        '{"answer": "B"}',
        "정답은 B입니다.",
        "A. Lyon is not.\nB. Paris is.\nC. Nice is not.\n\nB",
        "B\n\nA. Lyon is not.\nC. Nice is not.",
        "A. Lyon is not.\nSo option B is correct.",
        "A capital is a seat of government.\n**B. Paris**",
    ],
    "A": ["A", "A.", "The answer is A because Lyon is.", "Answer: A\nA city, that is.", "I choose (A)."],
    "I": ["Answer: I", "(I)"],
    "": [
        "Paris",
        "A city on the Seine.",
        "I think it is hard to say.",
        "Answer: A city on the Seine.",
        "Answer: I do not know.",
        "Answer: I'm not sure.",
        "The answer is a city.",
        "The answer is not B.",
        "The answer is B12.",
        "Answer: T-cells",
        "Answer: U.S. law",
        "The answer is A or B.",
        "Answer: (A), (C)",
        "A, B, C, D",
        "A\nB",
        "A\nB\nC\nD",
        "A. Lyon\nB. Paris\nC. Nice",
        "A is correct. B is correct.",
        "I doubt that B is correct.",
    ],
}


@pytest.mark.parametrize(("letter", "answer"), [(letter, each) for letter in PICKS for each in PICKS[letter]])
def test_only_the_letter_that_is_picked_passes(tmp_path, letter, answer):
    passing = [each for each in string.ascii_uppercase if not check(tmp_path, f"choice: '{each}'", answer).failed]
    assert passing == list(letter)


def test_a_failure_says_what_was_chosen(tmp_path):
    assert check(tmp_path, "choice: (b)", "C.").reason == "The answer must choose B, and it chooses C."
    assert "it names A, B. End on one letter" in check(tmp_path, "choice: B", "A or B").reason


def test_the_number_of_an_option_is_refused_with_the_way_to_a_letter(tmp_path):
    with pytest.raises(ConfigError, match=r"one letter, such as B, not '2'.*'ABCD'\[answer \| int\]"):
        check(tmp_path, "choice: 2", "C")
