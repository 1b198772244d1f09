"""The example with a simulated user. Both of its models are stand-ins."""

from examples.test_frameworks import example


def test_the_customer_gets_the_order_cancelled_and_a_wrong_cancellation_fails(tmp_path):
    project = example("support-conversation", tmp_path)
    assert len((project.workspace / "fixtures/support.yaml").read_text().splitlines()) < 20
    assert project.json("run", "--repeat", 2)["counts"]["passed"] == 2
    simulation = project.workspace / "simulation.py"
    simulation.write_text(simulation.read_text().replace("It is A-17", "It is A-18"))
    [trial] = project.json("run", "--repeat", 1, exit_code=None)["cases"][0]["trials"]
    assert (trial["status"], trial["code"]) == ("failed", "only_the_lamp_is_cancelled")
