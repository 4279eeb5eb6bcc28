"""Reads the rules from the config and the charters, which is too slow to do for each search."""

from contextlib import suppress

from neural_bridge.agents import Roster
from neural_bridge.config import Config, Settings
from neural_bridge.errors import Fixable
from neural_bridge.files import all_declared, declared_folders
from neural_bridge.home import Home
from neural_bridge.memory.recall.sources import Rules, rules_stamp
from neural_bridge.memory.recall.terms import plain


def read_rules(home: Home, settings: Settings, roster: Roster) -> Rules:
    """As the files are now, so that all processes agree. `settings` serve while the config is unsound."""
    stamp, sound = rules_stamp(home), False
    with suppress(Fixable):
        config = Config.load(home.config)
        settings, roster, sound = config.settings, roster.under(config), True
    searched = tuple(entry.path for entry in settings.memory.folders)
    declared = tuple(declared_folders(roster, settings))
    names = sorted({plain(name) for agent in roster.agents() for name in (agent.id, agent.display_name)})
    complete = sound and all_declared(roster)
    rules = Rules(home, stamp, searched, declared, complete, settings.memory.semantic, names)
    if rules.complete:
        # It only saves time. A disk that takes no writes is reported when the index is written.
        with suppress(OSError):
            rules.save()
    return rules
