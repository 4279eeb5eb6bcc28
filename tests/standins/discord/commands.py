"""Application commands: what a bot may register, and what the app then lets a person type."""

import math
import re

from . import payloads
from .call import Refused, check_length, invalid
from .world import DM

CHAT_INPUT = 1
SUBCOMMAND, GROUP, STRING, INTEGER, BOOLEAN, NUMBER = 1, 2, 3, 4, 5, 10
VALUE_TYPES = {STRING: (str,), INTEGER: (int,), BOOLEAN: (bool,), NUMBER: (int, float)}
IN_GUILD, IN_BOT_DM = 0, 1
MAX_COMMANDS = 100
MAX_OPTIONS = MAX_CHOICES = 25
NAME = re.compile(r"[-'\w\u0900-\u097f\u0e00-\u0e7f]{1,32}")  # The ranges are Devanagari and Thai.


def listing(call):
    return call.bot.registered.get(scope(call), [])


def overwrite(call):
    guild_id, bot = scope(call), call.bot
    commands = [{"type": CHAT_INPUT, "description": "", **each} for each in call.body()]
    if sum(each["type"] == CHAT_INPUT for each in commands) > MAX_COMMANDS:
        raise Refused(30032)
    for command in commands:
        if command["type"] == CHAT_INPUT:
            check_definition(command)
        else:
            check_length("name", command.get("name"), 1, 32)
    if len({(each["type"], each["name"]) for each in commands}) < len(commands):
        raise invalid("name", "Application command names must be unique")

    ids = {(each["type"], each["name"]): each["id"] for each in listing(call)}
    for command in commands:
        version, required = str(call.d.snowflakes.next()), command.get("default_member_permissions")
        command["id"] = ids.get((command["type"], command["name"]), version)
        command["default_member_permissions"] = None if required is None else str(required)
        command |= {"application_id": str(bot.id), "version": version}
        if guild_id:
            command["guild_id"] = str(guild_id)
    bot.registered[guild_id] = commands
    bot.syncs += 1
    return commands


def scope(call):
    guild_id = int(call.path["guild"]) if "guild" in call.path else None
    if int(call.path["application"]) != call.bot.id or guild_id not in (None, call.d.guild_id):
        raise Refused(50001)
    return guild_id


def check_definition(node):
    """A command and its options follow the same rules."""
    name = node.get("name") or ""
    if not NAME.fullmatch(name) or name != name.lower():
        raise invalid("name", "Command name is invalid")
    check_length("description", node.get("description"), 1, 100)

    choices, options = node.get("choices") or [], node.get("options") or []
    if len(choices) > MAX_CHOICES:
        raise invalid("choices", f"Must be {MAX_CHOICES} or fewer in length.")
    for choice in choices:
        check_length("choices", choice.get("name"), 1, 100)
        check_length("choices", str(choice.get("value", "")), 1, 100)

    if len(options) > MAX_OPTIONS:
        raise invalid("options", f"Must be {MAX_OPTIONS} or fewer in length.")
    for option in options:
        check_definition(option)
    if len({each["name"] for each in options}) < len(options):
        raise invalid("options", "Option names must be unique")
    required = [bool(each.get("required")) for each in options]
    if required != sorted(required, reverse=True):
        raise invalid("options", "Required options must be placed before non-required options")


def invocation(d, bot, person, channel, typed, values):
    """The interaction's data. What the app would not send is a mistake in the test, so it is asserted."""
    name, *path = typed.split()
    private = isinstance(channel, DM)
    offered = ([] if private else bot.registered.get(d.guild_id, [])) + bot.registered.get(None, [])
    command = next((each for each in offered if (each["type"], each["name"]) == (CHAT_INPUT, name)), None)
    assert command, f"/{name} is not registered for {bot.name} in {channel}"

    if "guild_id" not in command:
        default = [IN_GUILD] if command.get("dm_permission") is False else [IN_GUILD, IN_BOT_DM]
        context = IN_BOT_DM if private else IN_GUILD
        assert context in (command.get("contexts") or default), f"/{name} is not offered in {channel}"
    if not private and command["default_member_permissions"] is not None:
        required = int(command["default_member_permissions"]) or payloads.ALL_PERMISSIONS  # 0: admins only.
        missing = required & ~payloads.permissions(d, person, channel)
        assert not missing, f"/{name} is hidden from {person.name}"

    data = {key: command[key] for key in ("id", "name", "type", "guild_id") if key in command}
    options = filled(command, path, values)
    return data | {"options": options} if options else data


def filled(node, path, values):
    options = {each["name"]: each for each in node.get("options") or ()}
    branches = [name for name, each in options.items() if each["type"] in (SUBCOMMAND, GROUP)]
    if path or branches:
        assert path and path[0] in branches, f"The subcommands of {node['name']} are {branches}"
        branch = options[path[0]]
        return [{"name": path[0], "type": branch["type"], "options": filled(branch, path[1:], values)}]

    for name, option in options.items():
        assert name in values or not option.get("required"), f"{node['name']} requires {name}"
    for name, value in values.items():
        assert name in options, f"{node['name']} has no option {name}"
        assert accepts(options[name], value), f"{value!r} does not fit {options[name]}"
    return [{"name": name, "type": options[name]["type"], "value": value} for name, value in values.items()]


def accepts(option, value):
    if type(value) not in VALUE_TYPES.get(option["type"], ()):
        return False
    if choices := option.get("choices"):
        return value in [each["value"] for each in choices]
    if isinstance(value, str):
        return option.get("min_length", 1) <= len(value) <= option.get("max_length", 6000)
    return option.get("min_value", -math.inf) <= value <= option.get("max_value", math.inf)
