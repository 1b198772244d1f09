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


def test_a_run_started_in_a_thread_pool_joins_the_trial(project):
    project.write("../agent.py", AGENT)
    project.write("fixtures/a.yaml", "tools: {note: {returns: ok}}\ncases: [{id: a, expected: {contains: ok}}]")
    project.goppi("run", "--runtime", "python:agent.py:answer", "--repeat", 1)
    assert not (project.root / "written").exists()
