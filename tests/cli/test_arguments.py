import os


def test_text_from_a_terminal_in_another_encoding_is_refused_and_not_stored(project):
    refused = project.goppi("memory", "add", os.fsdecode("금액은 정수".encode("cp949")), exit_code=2)
    assert "not UTF-8" in refused.stderr
    assert project.json("memory")["decisions"] == []
