AGENT = """
    from concurrent.futures import ThreadPoolExecutor

    import goppi

    harness = goppi.Harness.load()

    def note(text: str) -> None:
        (harness.policy.root / "written").write_text(text)

    def answer(task):
        with ThreadPoolExecutor() as threads:
            return threads.submit(lambda: harness.start_run().call(note, text="real").text).result()
"""


def test_a_call_on_a_bare_thread_cannot_slip_past_its_trials_stubs(project):
    project.write("../agent.py", AGENT)
    project.write("fixtures/a.yaml", "tools: {note: {returns: ok}}\ncases: [{id: a, expected: {contains: run.active}}]")
    project.goppi("run", "--runtime", "python:agent.py:answer", "--repeat", 1)
    assert not (project.root / "written").exists()
