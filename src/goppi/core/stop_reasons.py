"""Tells a reply that the model finished from one that was cut off, refused or filtered."""

from goppi.core.errors import GoppiError

_CAUSES = {
    "token_limit": "was cut off at the token limit",
    "refusal": "was a refusal",
    "content_filter": "was withheld by the provider's content filter",
    "provider": "was broken off by the provider",
}
# In the words of OpenAI, Anthropic, Google, Bedrock, Mistral, DeepSeek and vLLM.
_STOP_REASONS = {
    "token_limit": "length max_tokens max_output_tokens model_length model_context_window_exceeded",
    "refusal": "refusal",
    "content_filter": "content_filter content_filtered guardrail_intervened safety recitation blocklist "
    "prohibited_content spii",
    "provider": "error failed incomplete cancelled abort insufficient_system_resource schema_enforcement_failed",
}
_CODES = {word: code for code, words in _STOP_REASONS.items() for word in words.split()}


class UnfinishedReply(GoppiError):
    """What the model wrote is no answer, and none of its calls may run."""

    def __init__(self, code: str, stop_reason: str) -> None:
        super().__init__(f"The model's reply {_CAUSES[code]} (stop reason: {stop_reason}).")
        self.code = code


def unfinished(stop_reason: str | None) -> UnfinishedReply | None:
    """None for a reply that the model finished. Servers have many words for that, so an unknown one counts as such."""
    code = _CODES.get((stop_reason or "").lower())
    return UnfinishedReply(code, stop_reason) if code and stop_reason else None
