"""`number` is right about the ways in which a maths answer ends, or fails."""

import re

import pytest
from evaluators.judging import check

READ = {
    1500: [
        *("1,500", "1 500", "1\u2009500 m", "1\u202f500", "1'500", r"1\,500", "1{,}500", r"1,\!500", "1_500", "$1.5k"),
        *(
            "1.5e3",
            "1.5 × 10³",
            r"1.5 \times 10^{3}",
            "1.5 thousand",
            "15 hundred",
            "1천 5백 원",
            "1천500",
            "１，５００",
        ),
        *(r"$\boxed{\$1{,}500}$", "Rs.1500", "₩1,500", "In 2024, 1500 came.", "1500.00 USD", "Step 2: 1500"),
    ],
    150_000: ["1,50,000", "15만 원입니다", "1.5 lakh", "$150K", "15万"],
    120_035_000: ["1억 2천만 원이 아니라 1억 2003만 5천 원", "1억 2,003만 5,000원", "$120.035M", "120.035 million"],
    1000: ["10^3", "10³", "$10^{3}$"],
    0.75: [
        "3/4",
        "3 / 4",
        "¾",
        "3⁄4",
        r"\frac34",
        r"\tfrac{1.5}{2}",
        "4분의 3",
        "3/4, or 0.75",
        r"\boxed{\frac{3}{4}}",
    ],
    2.5: ["2½", "2 1/2", "2 and 1/2", r"2\frac{1}{2}", "2.50 (to 2 decimal places)"],
    -5: ["−5", "-$5", "$-5$", "x = - 5", "negative 5", "It is minus 5 degrees", "－5", r"\boxed{-5}", r"-\frac{10}{2}"],
    75: ["75%", r"75\%", "0.75 or 75%", "75 percent", r"\boxed{75^\circ}", "75°C", "75 K"],
    120: ["2 hours, or 120 minutes", "It rose from 100 to 120.", "10 dozen", "The answer is 120 minutes (2 hours)."],
    18: [
        *(
            "18 m^2",
            "18 m²",
            r"18\text{ m}^{2}",
            "18 m**2",
            "18 m s^-1",
            "18 m s⁻¹",
            "18 m<sup>2</sup>",
            "18 kg of CO2",
        ),
        *("18 t of CO₂", "18 t CO$_2$", "18 had COVID-19", "18 in v1.5", "18 g per 100 g", "18/day", "$18/h", "18!"),
        *("18 [1]", "18.[1][2]", "18 apples.²", "18[^3]\n\n[^3]: Almanac, 2020", "18 (https://a.example/7)", "[18]"),
        *(
            "18【4:0†source】",
            "- 18",
            "* 18",
            "Total - 18",
            "the total—18",
            "+18",
            "만 18세",
            "18조각",
            "18만큼",
            "**18**",
        ),
        *("\\boxed{18} for the 7 days", "\\boxed{17}. Wait, it is 18.", "<answer>18</answer> in 2 steps", "the 18th"),
        *("**Answer:** 18\n\nIt is 9 × 2.", "The answer is 18. That took 3 steps.", "#### 18\nChecked 2 times."),
        *("Answer: 16 - 7 = 9 eggs.\nShe makes $18.", "Answer: 9 eggs are left to sell.\nShe makes $18.", "9 * 2 = 18"),
        *(
            "If the answer is 17, one is left. So 18.",
            "#### 1. Eggs\nThere are 18.",
            r"\boxed{x = 18}",
            "정답은 18입니다.",
        ),
        *(r"<think>\boxed{17}</think>18", '{"a": 3, "total": 18}', "In May 18 people came.", "9 -> 18", "<b>18</b>"),
    ],
}
NOT_ONE_NUMBER = [
    *("2:30", "at 2:30 PM", "1:02:30", "3 : 4", "2h30", "2 hours 30 minutes", "2 hours and 30 minutes", "2시간 30분"),
    *("5 feet 10 inches", "5'10\"", "3 dollars and 50 cents", "2시간 반", "2 and a half", "7 R2", "7 remainder 2"),
    *("2024-03-18", "3/4/2024", "18.03.2024", "March 18, 2024", "on March 18.", "18 March 2024", "2024년 3월 18일"),
    *("10-18", "10–18", "10 - 18", "$10-$18", "10%-18%", "10~18개", "10 to 18", "between 10 and 18", "10에서 18 사이"),
    *(
        "17 or 18",
        "17, or maybe 18",
        "17 apples or 18 apples",
        "x = 2 or x = 3",
        r"\boxed{17} or \boxed{18}",
        "17 또는 18",
    ),
    *("The answer is 17 (or 18).", "The answer is 17 apples in all over 3 days.", "It is not 18.", "18이 아니다"),
    *("x < 18", r"x \le 18", "≥ 18", "more than 18", "18 ± 2", "18 out of 20", "1 in 6", "(3, 4)", r"\boxed{3, 4}"),
    *("9 × 2", "9*2", "9 + 2", "9 minus 2", "x + 2", "2^10", "2**10", "5²", "2^{n+1}", "5 squared", r"\boxed{5!}"),
    *(r"2\sqrt{3}", "√2", "sqrt(2)", r"\sqrt[3]{2}", "2π", r"2\pi", r"\frac{\pi}{2}", r"\frac{3}{x}", "π/2", "3 + 4i"),
    *(r"\frac{\sqrt{3}}{2}", r"0.\overline{3}", r"\log 2", r"\boxed{2x}", "3,5", "3{,}5", "1.500,50", "1.500.000"),
    *("1 500,5", "1,5000", "12 34", "1.2.3", "5M", "2 million 500 thousand", "1/0", "1e99999999999999999999"),
]


def passes(root, number, answer):
    return check(root, f"number: {number}", answer).verdict == "pass"


def pieces_of(answer):
    return {float(digits) for digits in re.findall(r"\d{1,9}(?:\.\d+)?", answer) + re.findall(r"\d{1,9}", answer)}


@pytest.mark.parametrize(("number", "answer"), [(number, each) for number, answers in READ.items() for each in answers])
def test_an_answer_passes_for_its_number_and_for_no_other_in_it(tmp_path, number, answer):
    assert [each for each in {number, -number, *pieces_of(answer)} if passes(tmp_path, each, answer)] == [number]


@pytest.mark.parametrize("answer", NOT_ONE_NUMBER)
def test_a_part_of_something_larger_never_passes(tmp_path, answer):
    assert not [each for piece in pieces_of(answer) for each in (piece, -piece) if passes(tmp_path, each, answer)]


def test_the_reason_quotes_what_is_not_one_number(tmp_path):
    assert "'at 2:30 PM' is not one number" in check(tmp_path, "number: 30", "at 2:30 PM").reason
