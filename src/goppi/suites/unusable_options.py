"""Options and keys of `model` that the chosen runtime could only drop."""

from goppi.core.errors import Problem, UsageError
from goppi.core.policy import Policy
from goppi.models.endpoints import SIMULATED
from goppi.suites.plan import DEFAULT_TASK_QUEUE, SuiteOptions


def refuse_unusable(policy: Policy, options: SuiteOptions) -> None:
    kind, configured = _kind(policy, options), policy.settings.model
    model = options.model or (configured.name if configured else "")
    if options.base_url and kind != "runner":
        raise UsageError(
            f"--base-url is for goppi's runner, and '{kind}' calls its model itself. Leave it out, and give the "
            "agent the address in its own settings, or in a variable such as OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
        )
    if options.base_url and model.startswith(SIMULATED):
        raise UsageError(f"'{model}' is simulated, and calls no server. Leave --base-url out, or give --model.")
    if options.task_queue != DEFAULT_TASK_QUEUE and not options.temporal:
        raise UsageError("--task-queue is for --temporal. Give that too, or leave it out.")


def unused_model_keys(policy: Policy, options: SuiteOptions) -> list[Problem]:
    """No error, since one workspace serves many runtimes."""
    kind, model = _kind(policy, options), policy.settings.model
    if model is None or kind == "runner":
        return []
    is_usual = not options.runtime and not options.model
    if not (keys := ["name"] * is_usual + model.keys_beyond()):
        return []
    message = f"'model' is for goppi's runner, so '{kind}' does not get its {', '.join(keys)}. It takes only --model."
    return [policy.settings.at.of("model").problem(message, "warning")]


def _kind(policy: Policy, options: SuiteOptions) -> str:
    return (options.runtime or policy.settings.runtime or "runner").partition(":")[0]
