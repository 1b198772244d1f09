import pytest

from goppi.core.errors import UsageError
from goppi.core.settings import ModelSpec
from goppi.models.client import open_model
from goppi.testing import Message, ModelRequest, ProviderError, ScriptedModel, call, run_agent


def asking(text="Hello", turns=1, **fields):
    return ModelRequest(messages=[Message("user", text)] * turns, **fields)


@pytest.fixture
def simulate(tmp_path):
    def simulate(body, keyword="def"):
        (tmp_path / "agent.py").write_text(f"{keyword} reply(request, chance):\n    {body}\n")
        return open_model(ModelSpec(name="simulated:agent.py:reply"), {}, tmp_path)

    return simulate


def test_the_seed_and_the_conversations_length_decide_the_dice(simulate):
    model = simulate("return str(chance.random())")
    requests = [asking(seed="a"), asking("other words", seed="a"), asking(seed="b"), asking(turns=2, seed="a")]
    first, same, other_trial, later = (model.request(request).message.content for request in requests)
    assert first == same
    assert len({first, other_trial, later}) == 3
    assert model.simulated


def test_calls_get_ids_and_usage_grows_with_the_text(simulate):
    model = simulate("return [{'name': 'read_file', 'arguments': {'path': 'a'}}, {'name': 'ping'}]", "async def")
    short, long = model.request(asking()), model.request(asking("word" * 1000))
    assert [(c.name, c.arguments) for c in short.message.tool_calls] == [("read_file", {"path": "a"}), ("ping", {})]
    assert len({c.id for c in short.message.tool_calls + long.message.tool_calls}) == 4
    assert 0 < short.usage.input_tokens < 20 and 1000 < long.usage.input_tokens < 1020


def test_data_answers_a_request_for_structured_output(simulate):
    reply = simulate("return {'name': '고삐'}").request(asking(output_schema={"type": "object"}))
    assert reply.message == Message("assistant", '{"name":"고삐"}')


@pytest.mark.parametrize(("body", "message"), [("1 / 0", "ZeroDivisionError"), ("pass", "a reply is text")])
def test_a_broken_simulation_is_not_the_agents_fault(simulate, body, message):
    with pytest.raises(ProviderError, match=message):
        simulate(body).request(asking())


def test_a_missing_simulation_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        open_model(ModelSpec(name="simulated:absent.py:reply"), {}, tmp_path)


def test_a_script_is_played_in_order_and_remembers_the_requests():
    request = asking()
    with ScriptedModel(call("greet", name="Ada"), ProviderError("down"), lambda r: r.messages[-1].content) as model:
        assert model.request(request).message.tool_calls[0].arguments == {"name": "Ada"}
        with pytest.raises(ProviderError):
            model.request(request)
        request.messages.append(Message("user", "Again"))
        assert model.request(request).message.content == "Again"
    assert [len(seen.messages) for seen in model.requests] == [1, 1, 2]


def test_a_step_left_over_fails_the_test():
    with pytest.raises(AssertionError, match=r"2 step.* 1 request"), ScriptedModel("a", "b") as model:
        model.request(asking())


def test_a_request_too_many_fails_the_test_even_if_its_error_was_swallowed():
    model = ScriptedModel()
    with pytest.raises(AssertionError):
        model.request(asking())
    with pytest.raises(AssertionError, match=r"0 step.* 1 request"):
        model.assert_finished()


def test_a_script_drives_the_real_runner_under_the_hooks(project, tmp_path):
    harness = project.hooks("""
        - {id: no-env, event: pre_tool_use, when: {path: "*.env"}, decision: block, reason: Leave it alone.}
        - {id: ask, event: pre_tool_use, when: {path: "*.cfg"}, decision: require_approval}
    """)
    root = tmp_path / "work"
    root.mkdir()
    env, text, config = (call("write_file", path=name, content="x") for name in ("a.env", "a.txt", "a.cfg"))
    with ScriptedModel(env, text, "Done.", config) as model:
        done, held = (run_agent(harness, model, "Write it.", root=root) for _ in range(2))
    assert (done.response, done.ticket) == ("Done.", None)
    assert [record.hook_id for record in done.records if record.decision == "block"] == ["no-env"]
    assert "Leave it alone." in model.requests[1].messages[-1].content
    assert held.ticket and held.response is None
    assert [path.name for path in root.iterdir()] == ["a.txt"]
