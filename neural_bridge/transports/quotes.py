"""Words that come with the owner's message and are not part of it."""

from neural_bridge.model import Attachment, Form


def forwarded(words: str) -> Attachment:
    return Attachment("Forwarded, in someone else's words:", words, form=Form.QUOTE)


def sent(kind: str, description: str) -> Attachment:
    """Something that is neither words nor a file, such as a sticker."""
    return Attachment(f"A {kind}:", description, form=Form.QUOTE)


def replied_to(words: str, *, labelled: bool) -> Attachment:
    """They are `labelled` if the owner wrote them, or if the turn gets the post that they are from."""
    if labelled:
        return Attachment("The owner replies to these words:", words, form=Form.EXCERPT)
    return Attachment("The owner replies to someone else's words:", words, form=Form.QUOTE)
