"""The world as the JSON that Discord sends. `d` is the stand-in."""

from collections import Counter
from datetime import UTC, datetime

from . import attachments
from .world import DM, MAX_FILE, Bot, Thread, created_at

ADD_REACTIONS = 1 << 6
VIEW_CHANNEL = 1 << 10
SEND = 1 << 11 | 1 << 38  # In channels and in threads.
EMBED_LINKS = 1 << 14
ATTACH_FILES = 1 << 15
READ_HISTORY = 1 << 16
MANAGE_ROLES = 1 << 28
MANAGE_WEBHOOKS = 1 << 29
USE_COMMANDS = 1 << 31
CREATE_THREADS = 1 << 35
EVERYONE = ADD_REACTIONS | VIEW_CHANNEL | SEND | EMBED_LINKS | READ_HISTORY | CREATE_THREADS
EVERYONE |= ATTACH_FILES | USE_COMMANDS
ALL_PERMISSIONS = (1 << 51) - 1

CONTENT_INTENT_FLAG = 1 << 19
FORWARD = 1


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def user(who):
    data = {"id": str(who.id), "username": who.name, "discriminator": "0", "avatar": None}
    if isinstance(who, Bot):
        data["bot"] = True
    return data


def member(who):
    return {
        "roles": [str(who.role_id)] if isinstance(who, Bot) else [],
        "joined_at": timestamp(created_at(who.id)),
        "deaf": False,
        "mute": False,
        "flags": 0,
    }


def application(d, bot):
    return {
        "id": str(bot.id),
        "name": bot.name,
        "description": "",
        "icon": None,
        "bot_public": False,
        "bot_require_code_grant": False,
        "owner": user(d.users[d.owner_id]),
        "verify_key": "0" * 64,
        "flags": CONTENT_INTENT_FLAG if bot.content_intent else 0,
        **bot.application,
    }


def granted(who):
    """What a bot's managed role adds to everyone's permissions."""
    if not isinstance(who, Bot):
        return 0
    return MANAGE_ROLES * who.manage_roles | MANAGE_WEBHOOKS * who.manage_webhooks


def managed_role(bot):
    return {
        "id": str(bot.role_id),
        "name": bot.name,
        "permissions": str(granted(bot)),
        "position": 1,
        "managed": True,
        "tags": {"bot_id": str(bot.id)},
    }


def role(made):
    return {
        "id": str(made.id),
        "name": made.name,
        "permissions": str(made.permissions),
        "position": 1,
        "managed": False,
        "mentionable": made.mentionable,
    }


def roles(d):
    everyone = {"id": str(d.guild_id), "name": "@everyone", "permissions": str(EVERYONE), "position": 0}
    return [everyone, *map(managed_role, d.bots.values()), *map(role, d.created_roles)]


def webhook(d, hook, bot):
    """A bot is not given the token of another application's webhook."""
    data = {
        "id": str(hook.id),
        "type": 1,
        "name": hook.name,
        "avatar": None,
        "application_id": hook.bot and str(hook.bot.id),
        "user": user(hook.creator),
        **location(d, hook.channel),
    }
    return data | {"token": hook.token} if hook.bot in (None, bot) else data


def ready(d, bot, session_id):
    return {
        "v": 10,
        "user": user(bot),
        "guilds": [{"id": str(d.guild_id), "unavailable": True}],
        "private_channels": [],
        "session_id": session_id,
        "resume_gateway_url": d.gateway_url,
        "application": {"id": str(bot.id), "flags": application(d, bot)["flags"]},
    }


def guild(d, bot):
    """Hidden channels are listed, with overwrites that say so. Their threads are not."""
    channels = [each for each in d.channels.values() if not isinstance(each, DM | Thread)]
    threads = [each for each in d.channels.values() if isinstance(each, Thread)]
    return {
        "id": str(d.guild_id),
        "name": "Home",
        "owner_id": str(d.owner_id),
        "unavailable": False,
        "large": False,
        "member_count": len(d.users),
        "roles": roles(d),
        "members": [{**member(bot), "user": user(bot)}],
        "channels": [channel(d, each) for each in channels],
        "threads": [channel(d, each) for each in threads if each.shows(bot) and not each.archived],
        "emojis": [],
        "stickers": [],
        "features": [],
    }


def channel(d, place):
    last = place.last_message_id
    data = {"id": str(place.id), "last_message_id": last and str(last), "flags": 0}
    if isinstance(place, DM):
        return {**data, "type": 1, "recipients": [user(place.user)]}
    data |= {"guild_id": str(d.guild_id), "name": place.name}
    if isinstance(place, Thread):
        return {
            **data,
            "type": 11,
            "parent_id": str(place.parent.id),
            "owner_id": str(d.owner_id),
            "message_count": len(place.messages),
            "member_count": 1,
            "thread_metadata": {
                "archived": place.archived,
                "archive_timestamp": timestamp(place.archive_changed_at),
                "create_timestamp": timestamp(created_at(place.id)),
                "auto_archive_duration": 1440,
                "locked": False,
            },
        }
    overwrites = []
    for bot in d.bots.values():
        if deny := (0 if place.shows(bot) else VIEW_CHANNEL) | (SEND if place.mutes(bot) else 0):
            overwrites.append({"id": str(bot.id), "type": 1, "allow": "0", "deny": str(deny)})
    return {**data, "type": 0, "position": 0, "parent_id": None, "permission_overwrites": overwrites}


def location(d, place):
    data = {"channel_id": str(place.id)}
    if not isinstance(place, DM):
        data["guild_id"] = str(d.guild_id)
    return data


def readable(msg, bot, content_intent):
    """Without the intent, a bot reads only its DMs, its own messages and those that mention its user."""
    return content_intent or isinstance(msg.channel, DM) or msg.user is bot or bot.id in msg.mentioned_users


def author(msg):
    if not msg.webhook:
        return user(msg.user)
    return user(msg.webhook) | {"username": msg.username, "discriminator": "0000", "bot": True}


def mentioned_roles(d, msg):
    """Only the owner can mention a created role that is not mentionable."""
    if not msg.mentioned_roles:
        return []
    known = {each.role_id for each in d.bots.values()}
    known |= {each.id for each in d.created_roles if each.mentionable or msg.user.id == d.owner_id}
    return [str(id) for id in msg.mentioned_roles if id in known]


def forward(d, snapshot, shown):
    """A snapshot does not say who wrote the original."""
    reference = {"type": FORWARD, "message_id": str(snapshot.id), "channel_id": str(snapshot.channel_id)}
    copy = {
        "type": 0,
        "content": snapshot.content if shown else "",
        "attachments": [attachments.payload(d, each) for each in snapshot.attachments if shown],
        "timestamp": timestamp(created_at(snapshot.id)),
        "edited_timestamp": None,
        "embeds": [],
        "components": [],
        "mentions": [],
        "mention_roles": [],
        "flags": 0,
    }
    return {"message_reference": reference, "message_snapshots": [{"message": copy}]}


def message(d, msg, bot, content_intent, nested=False):
    """A message as REST returns it to `bot`: no guild id, no member and no nonce."""
    shown = readable(msg, bot, content_intent)
    data = {
        "id": str(msg.id),
        "channel_id": str(msg.channel.id),
        "type": msg.type,
        "author": author(msg),
        "content": msg.content if shown else "",
        "timestamp": timestamp(created_at(msg.id)),
        "edited_timestamp": msg.edited_at and timestamp(msg.edited_at),
        "mentions": [user(d.users[id]) for id in msg.mentioned_users if id in d.users],
        "mention_roles": mentioned_roles(d, msg),
        "mention_everyone": msg.mentions_everyone,
        "attachments": [attachments.payload(d, each) for each in msg.attachments if shown],
        "embeds": [],
        "components": msg.components if shown else [],
        "pinned": False,
        "tts": False,
        "flags": msg.flags,
    }
    if tap := msg.tap:
        data["webhook_id"] = data["application_id"] = str(tap.bot.id)
        data["interaction_metadata"] = {**interaction_summary(d, tap), "user": user(tap.user)}
    if hook := msg.webhook:
        data["webhook_id"] = str(hook.id)
        if hook.bot:
            data["application_id"] = str(hook.bot.id)
    if msg.snapshot:
        data |= forward(d, msg.snapshot, shown)
    if msg.sticker:
        data["sticker_items"] = [{"id": "1", "name": msg.sticker, "format_type": 1}]
    if msg.reactions:
        data["reactions"] = [
            {"emoji": {"id": None, "name": emoji}, "count": count, "me": (bot.name, emoji) in msg.reactions}
            for emoji, count in Counter(emoji for _, emoji in msg.reactions).items()
        ]
    if target := msg.reply_to:
        data["message_reference"] = {"type": 0, "message_id": str(target.id), **location(d, target.channel)}
        if not nested:
            data["referenced_message"] = (
                None if target.deleted else message(d, target, bot, content_intent, nested=True)
            )
    return data


def message_event(d, msg, bot, content_intent):
    """A message as the gateway sends it."""
    data = message(d, msg, bot, content_intent) | location(d, msg.channel)
    data.pop("reactions", None)
    if "guild_id" in data:
        if not msg.webhook:
            data["member"] = member(msg.user)
        for mention in data["mentions"]:
            mention["member"] = member(d.users[int(mention["id"])])
    return data


def permissions(d, who, place):
    if who.id == d.owner_id and not isinstance(place, DM):
        return ALL_PERMISSIONS
    denied = (0 if place.shows(who) else VIEW_CHANNEL) | (SEND if place.mutes(who) else 0)
    return (EVERYONE if isinstance(place, DM) else EVERYONE | granted(who)) & ~denied


def interaction_summary(d, tap):
    return {
        "id": str(tap.id),
        "type": 3 if tap.source else 2,
        "authorizing_integration_owners": {"0": "0" if isinstance(tap.channel, DM) else str(d.guild_id)},
    }


def interaction(d, tap, data):
    """The person is a `member` in a guild and a `user` in a DM, never both."""
    event = {
        **interaction_summary(d, tap),
        **location(d, tap.channel),
        "application_id": str(tap.bot.id),
        "token": tap.token,
        "version": 1,
        "data": data,
        "channel": channel(d, tap.channel),
        "app_permissions": str(permissions(d, tap.bot, tap.channel)),
        "attachment_size_limit": MAX_FILE,
        "entitlements": [],
        "locale": "en-US",
    }
    if tap.source:
        event["message"] = message(d, tap.source, tap.bot, content_intent=True)
    if isinstance(tap.channel, DM):
        return event | {"context": 1, "user": user(tap.user)}
    allowed = str(permissions(d, tap.user, tap.channel))
    return event | {
        "context": 0,
        "guild": {"id": str(d.guild_id), "locale": "en-US", "features": []},
        "guild_locale": "en-US",
        "member": {**member(tap.user), "user": user(tap.user), "permissions": allowed},
    }
