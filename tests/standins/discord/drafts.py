"""The body of a send or an edit: text, buttons and files, checked in full before anything changes."""

import itertools

from .call import Refused, check_length, invalid
from .world import MAX_FILE, SUPPRESS_EMBEDS, Attachment, Thread

MAX_CONTENT = 2000
MAX_FILES = 10
MAX_ROWS = MAX_BUTTONS = 5
ACTION_ROW, BUTTON = 1, 2
LINK = 5


class Draft:
    """An edit keeps whatever its body leaves out."""

    def __init__(self, call, body, editing=None, default_mentions=None):
        allowed = body.get("allowed_mentions")
        self.allowed_mentions = default_mentions if allowed is None else allowed
        self.flags = body.get("flags") or 0
        self._sets_flags = "flags" in body

        self.content = None
        if not editing or "content" in body:
            check_length("content", body.get("content") or "", 0, MAX_CONTENT)
            self.content = (body.get("content") or "").strip()
        if not editing or "components" in body:
            self.components = checked_rows(body.get("components") or [])
        else:
            self.components = editing.components
        self.attachments = checked_files(call, body, editing.attachments if editing else [])

        text = editing.content if self.content is None else self.content
        if not (text or self.components or self.attachments):
            raise Refused(50006)

    def apply(self, message):
        if self._sets_flags:
            message.flags = message.flags & ~SUPPRESS_EMBEDS | self.flags & SUPPRESS_EMBEDS
        message.components, message.attachments = self.components, self.attachments
        message.write(self.content, self.allowed_mentions)


def require_open(channel):
    if isinstance(channel, Thread) and channel.archived:
        raise Refused(50083)


def checked_files(call, body, kept):
    if any(len(data) > MAX_FILE for _, data in call.uploads):
        raise Refused(40005)
    if "attachments" in body:
        listed = {int(each["id"]) for each in body["attachments"] or ()}
        kept = [each for each in kept if each.id in listed]
    if len(kept) + len(call.uploads) > MAX_FILES:
        raise invalid("attachments", f"Must be {MAX_FILES} or fewer in length.")
    return kept + [Attachment(call.d.snowflakes.next(), name, data) for name, data in call.uploads]


def checked_rows(rows):
    """The rows, with the numeric ids that Discord gives to components that have none."""
    if len(rows) > MAX_ROWS:
        raise invalid("components", f"Must be {MAX_ROWS} or fewer in length.")
    components = []
    for row in rows:
        if row.get("type") != ACTION_ROW:
            raise invalid("components", "Must be an action row.")
        buttons = row.get("components") or []
        if not 1 <= len(buttons) <= MAX_BUTTONS:
            raise invalid("components", f"Must be between 1 and {MAX_BUTTONS} in length.")
        for button in buttons:
            check_button(button)
        components += [row, *buttons]

    custom_ids = [each["custom_id"] for each in components if each.get("custom_id")]
    if len(set(custom_ids)) < len(custom_ids):
        raise invalid("custom_id", "Component custom id cannot be duplicated")
    taken = {each.get("id") for each in components}
    free = (id for id in itertools.count(1) if id not in taken)
    for each in components:
        each["id"] = each.get("id") or next(free)
    return rows


def check_button(button):
    if button.get("type") != BUTTON:
        raise invalid("components", "The stand-in has no component but the button.")
    if button.get("style") not in range(1, LINK + 1):
        raise invalid("style", f"Must be between 1 and {LINK}.")
    check_length("label", button.get("label") or "", 0 if button.get("emoji") else 1, 80)
    if button.get("url") and button.get("custom_id"):
        raise invalid("custom_id", "A custom id and a url cannot both be specified")
    if button["style"] == LINK:
        check_length("url", button.get("url"), 1, 512)
    else:
        check_length("custom_id", button.get("custom_id"), 1, 100)
