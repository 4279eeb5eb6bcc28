"""How much is read, and the refusals that several readers share."""

from neural_bridge.errors import Fixable

MAX_BYTES = 20_000_000  # As base64 this still fits in the Messages API's 32 MB request.
MAX_CHARACTERS = 150_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_PAGES = 100  # The Messages API's limit.
MAX_PIXELS = 120_000_000  # Above a 108-megapixel photo.
MAX_SECONDS = 30

REFUSED = 3  # The child's exit code when its output is a refusal.

DAMAGED = "It is damaged or incomplete, so save a fresh copy and send that."
LOCKED = "It is encrypted or protected by a password, so send a copy without the protection."
TOO_LONG = f"It has more than {MAX_CHARACTERS:,} characters of text, so send only the part that matters."


def check_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise Fixable(TOO_LONG)


def checked(text: str) -> str:
    """The text with Unix line ends, if there is some and not too much."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise Fixable("It has no text in it, so check that it is the right file or send a screenshot.")
    check_length(len(text))
    return text
