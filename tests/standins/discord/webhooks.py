"""A channel's webhooks. Once made, one needs only its token: no bot's permissions apply to it."""

import re

from . import payloads
from .call import Refused, check_length, invalid
from .drafts import Draft, require_open
from .world import ALLOW_USERS, DM, SUPPRESS_EMBEDS, Message, Thread

MAX_WEBHOOKS = 15
SUPPRESS_NOTIFICATIONS = 1 << 12


def listing(call):
    return [payloads.webhook(call.d, each, call.bot) for each in managed_channel(call).webhooks]


def create(call):
    channel, name = managed_channel(call), call.body().get("name")
    check_name("name", name)
    if len(channel.webhooks) >= MAX_WEBHOOKS:
        raise Refused(30007)
    return payloads.webhook(call.d, call.d.add_webhook(channel, name, call.bot), call.bot)


def execute(call):
    """A nonce and a message reference are ignored, so a repeated request posts twice."""
    hook, channel = destination(call)
    body = checked_body(call, hook)
    if (username := body.get("username")) is not None:
        check_name("username", username)
    if avatar_url := body.get("avatar_url"):
        check_length("avatar_url", avatar_url, 0, 2048)
        if not re.match(r"https?://\S+$", avatar_url):
            raise invalid("avatar_url", "Scheme must be one of ('http', 'https').")
    if body.get("thread_name"):
        raise Refused(220003)
    draft = Draft(call, body, default_mentions=ALLOW_USERS)
    flags = draft.flags & (SUPPRESS_EMBEDS | SUPPRESS_NOTIFICATIONS)
    message = Message(call.d.snowflakes.next(), channel, hook, flags=flags)
    message.username, message.avatar_url = (username or hook.name).strip(), avatar_url
    draft.apply(message)
    call.d.publish(message)
    return show(call, message) if call.flag("wait") else None


def fetch(call):
    return show(call, own_message(call))


def edit(call):
    """The name and the avatar stay as they were sent."""
    message = own_message(call)
    require_open(message.channel)
    body = checked_body(call, message.webhook)
    Draft(call, body, editing=message, default_mentions=ALLOW_USERS).apply(message)
    call.d.gateway.message_event("MESSAGE_UPDATE", message)
    return show(call, message)


def delete(call):
    call.d.remove(own_message(call))


def managed_channel(call):
    channel = call.channel()
    if isinstance(channel, Thread | DM):
        raise Refused(10003)
    if not call.bot.manage_webhooks:
        raise Refused(50013)
    return channel


def check_name(field, name):
    check_length(field, name.strip() if isinstance(name, str) else name, 1, 80)
    if word := re.search("discord|clyde", name, re.IGNORECASE):
        raise invalid(field, f'Username cannot contain "{word[0].lower()}"')


def checked_body(call, hook):
    """Only an application's webhook has anyone to send a press to."""
    body = call.body()
    if not hook.bot:
        if not call.flag("with_components"):
            body.pop("components", None)
        if any("custom_id" in each for row in body.get("components") or () for each in row["components"]):
            raise invalid("components", "Interactive components need an application-owned webhook.")
    return body


def destination(call):
    """The webhook, and its channel or the thread of it that the request names."""
    hook = call.d.webhooks.get(int(call.path["application"]))
    if not hook or hook not in hook.channel.webhooks:
        raise Refused(10015)
    if call.path["token"] != hook.token:
        raise Refused(50027)
    if "thread_id" not in call.query:
        return hook, hook.channel
    thread = call.d.channels.get(int(call.query["thread_id"]))
    if not isinstance(thread, Thread) or thread.parent is not hook.channel:
        raise Refused(10003)
    return hook, thread


def own_message(call):
    """A message in a thread is unknown without `thread_id`, and so is another webhook's."""
    (hook, channel), wanted = destination(call), call.path["message"]
    message = wanted.isdigit() and channel.find(int(wanted))
    if not message or message.webhook is not hook:
        raise Refused(10008)
    return message


def show(call, message):
    return payloads.message(call.d, message, message.webhook.creator, content_intent=True)
