"""The example of questions from a spreadsheet, run as its README says, in a copy."""

from examples.test_frameworks import example


def test_the_rows_are_cases_and_only_some_products_go_wrong(tmp_path):
    project = example("spreadsheet-questions", tmp_path)
    report = project.json("run", exit_code=1)
    passed = [case["counts"]["passed"] for case in report["cases"]]
    assert passed[3:] == [5, 5, 5]
    assert 0 < sum(passed[:3]) < 15
    assert report["cases"][0]["about"] == "What is 17 times 3?"
    again = project.json("run", "--failed", "latest", exit_code=1)
    assert again["case_count"] == sum(count < 5 for count in passed)
