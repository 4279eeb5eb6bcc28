"""Turns each way that `claude` fails into one of our errors, in words for the owner."""

from collections.abc import Mapping
from typing import Any

from neural_bridge.engine.login import NO_LOGIN
from neural_bridge.errors import Fixable, LoggedOut, Retryable, TranscriptUnusable, UsageLimit
from neural_bridge.markdown import literal
from neural_bridge.model import Agent

RATE_LIMIT_PAUSE = 30
_GONE = ("No conversation found", "No message found")


def from_result(
    result: Mapping[str, Any], kind: str | None, resets_at: float | None, agent: Agent
) -> Exception:
    """`kind` is the CLI's class for the API's error, and `resets_at` comes from a rejected rate limit.

    A failed call still has the subtype "success", so that field tells nothing.
    """
    status = result.get("api_error_status")
    text = result.get("result") or " ".join(result.get("errors") or ())
    if any(phrase in text for phrase in _GONE):
        return TranscriptUnusable("Claude could not open this conversation's transcript. Send `/new`.")
    if result.get("terminal_reason") in ("prompt_too_long", "blocking_limit") or status == 413:
        return TranscriptUnusable("That is more than the model can read at once. Send it in smaller pieces.")
    if resets_at and (status == 429 or kind == "rate_limit"):
        return UsageLimit(resets_at)
    if kind == "authentication_failed":
        if "API key" in text:
            return LoggedOut(
                "Claude refused the API key. Correct ANTHROPIC_API_KEY and restart, "
                "or run `neural-bridge login`."
            )
        return LoggedOut(NO_LOGIN)
    if kind == "billing_error":
        return LoggedOut(f"Claude refused for a billing reason ({literal(text)}). Check the account's plan.")
    if kind == "model_not_found":
        return Fixable(f"This account has no model `{agent.model}`. Change `model` for {agent.id}.")
    if status == 429:
        return Retryable("Claude is getting too many requests from this account.", after=RATE_LIMIT_PAUSE)
    if status == 529:
        return Retryable("Claude is overloaded.")
    if status and status >= 500:
        return Retryable(f"Claude's service answered with error {status}.")
    if status is None and result.get("terminal_reason") == "api_error" and kind != "invalid_request":
        return Retryable("The connection to Claude failed.")
    return Fixable(f"Claude could not answer: {literal(text) or 'it gave no reason'}")


def from_exit(complaint: str) -> Exception:
    reason = f" ({literal(complaint)})" if complaint else ""
    return Retryable(f"The `claude` process ended in the middle of the turn{reason}.")
