"""The guild as the HTTP API shows it, to a bot that has no gateway session."""

from . import payloads
from .call import Refused

GATEWAY_ONLY = ("members", "channels", "threads", "member_count", "large", "unavailable")


def listing(call):
    d, held = call.d, (payloads.EVERYONE | payloads.granted(call.bot)) & ~call.d.withheld
    guilds = {d.guild_id: "Home", **d.other_guilds} if call.bot.invited else {}
    return [
        {"id": str(id), "name": name, "icon": None, "owner": False, "permissions": str(held), "features": []}
        for id, name in guilds.items()
    ]


def _guild(call):
    if int(call.path["guild"]) != call.d.guild_id or not call.bot.invited:
        raise Refused(10004)
    return payloads.guild(call.d, call.bot)


def one(call):
    return {key: value for key, value in _guild(call).items() if key not in GATEWAY_ONLY}


def channels(call):
    return _guild(call)["channels"]


def member(call):
    _guild(call)
    who = call.user(call.path["user"])
    return payloads.member(who) | {"user": payloads.user(who)}
