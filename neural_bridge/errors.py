"""Errors by cause. Their text is written for the owner; any other exception is a bug."""


class Fixable(Exception):
    """Trying again will not help. The text says what is wrong and what to do."""


class Retryable(Exception):
    """The same work may succeed later, no sooner than `after` seconds from now."""

    def __init__(self, text: str, *, after: float = 0) -> None:
        super().__init__(text)
        self.after = after


class UsageLimit(Exception):
    """The Claude account is spent until `resets_at`, in seconds since the epoch."""

    def __init__(self, resets_at: float) -> None:
        super().__init__("Claude's usage limit is reached.")
        self.resets_at = resets_at


class Overtaken(Exception):
    """More was said before the model was asked, so the turn must begin again with all of it."""


class Explained(Exception):
    """The work has failed, and the owner has been told why."""


class LoggedOut(Fixable):
    """Claude refuses the account, so no turn can work until the owner acts."""


class TranscriptUnusable(Fixable):
    """The transcript is gone or too long, so only a fresh one can serve the turn."""


def reasons(error: BaseException) -> str:
    """Its text or, for a group, each different text in it."""
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(dict.fromkeys(map(reasons, error.exceptions)))
    return str(error)
