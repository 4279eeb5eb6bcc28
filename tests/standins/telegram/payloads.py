"""The world as the Bot API's JSON. Message ids and file ids depend on which bot is looking."""

import mimetypes
import re

from .world import URL, Bot, File, units

TYPED = {
    "mention": re.compile(r"(?<![\w@/])@[A-Za-z]\w{3,31}\b", re.ASCII),
    "bot_command": re.compile(r"(?<![\w/<>])/\w{1,64}+(?:@\w{3,32})?(?![\w/<>])", re.ASCII),
    "url": URL,
}


def typed_entities(text):
    """What Telegram finds by itself in a person's words."""
    found = [
        {"type": type, "offset": units(text[: match.start()]), "length": units(match[0])}
        for type, pattern in TYPED.items()
        for match in pattern.finditer(text)
    ]
    return sorted(found, key=lambda entity: entity["offset"])


def user(who):
    data = {"id": who.id, "is_bot": isinstance(who, Bot), "first_name": who.name}
    return data | {"username": who.username} if data["is_bot"] else data


def chat(where):
    return {"id": where.id, "type": where.type, "first_name" if where.user else "title": where.name}


def message(bot, it, nested=False):
    data = {"message_id": it.id_for(bot), "from": user(it.user), "chat": chat(it.chat), "date": it.date}
    text, entities = ("caption", "caption_entities") if it.file else ("text", "entities")
    optional = {
        text: it.content,
        entities: it.entities,
        "media_group_id": it.album and str(it.album),
        "reply_markup": it.keyboard and {"inline_keyboard": it.keyboard},
    }
    data |= {key: value for key, value in optional.items() if value}
    if it.file:
        data[it.file.kind] = attachment(bot, it.file)
    if it.forwarded:
        data["forward_origin"] = {"type": "hidden_user", "date": it.date - 60, "sender_user_name": "stranger"}
    if it.anonymous:
        data["from"] = {"id": 1087968824, "is_bot": True, "first_name": "Group"}
        data["sender_chat"] = data["chat"]
    if it.via_bot:
        data["via_bot"] = {"id": 6_000_000_001, "is_bot": True, "first_name": "wiki", "username": "wiki"}
    if it.topic:
        data |= {"message_thread_id": it.topic.id, "is_topic_message": True}
    if it.topic is it:
        data["forum_topic_created"] = {"name": "A topic", "icon_color": 0x6FB9F0}
    # In a topic, whatever replies to nothing else replies to its opening.
    original = it.reply_to or it.topic
    if original and not nested and not original.deleted and original.id_for(bot):
        data["reply_to_message"] = message(bot, original, nested=True)
    if it.quote:
        position = units(original.content.partition(it.quote)[0])
        data["quote"] = {"text": it.quote, "position": position, "is_manual": True}
    return data


def attachment(bot, it):
    if it.kind == "voice":
        return file(bot, it) | {"duration": 1, "mime_type": "audio/ogg"}
    if it.kind == "document":
        mime_type = mimetypes.guess_type(it.name)[0] or "application/octet-stream"
        return file(bot, it) | {"file_name": it.name, "mime_type": mime_type}
    # Only the last and largest size holds the bytes that were sent.
    sizes = {
        width: File("photo", it.name, it.data[: len(it.data) * width // 1280], f"{it.unique_id}{width}")
        for width in (90, 320, 1280)
    }
    return [file(bot, each) | {"width": width, "height": width * 3 // 4} for width, each in sizes.items()]


def file(bot, it):
    file_id = f"{bot.id}-{it.unique_id}"
    bot.files[file_id] = it
    return {"file_id": file_id, "file_unique_id": it.unique_id, "file_size": len(it.data)}
