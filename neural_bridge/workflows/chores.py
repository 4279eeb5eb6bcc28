"""What the daemon does by itself, when, and only if there is something to do."""

from neural_bridge.actions.base import Services
from neural_bridge.core.scheduler import Chore
from neural_bridge.memory import honcho, voice
from neural_bridge.workflows import pruning

TIMES = {
    "flush": "*/5 * * * *",
    "honcho": "*/5 * * * *",
    "compile": "0 3 * * *",
    "voice-profile": "30 3 * * *",
    "prune": "0 4 * * *",
    "digest": "0 9 * * *",
    "lint": "0 18 * * SUN",
    "pm-summary": "0 9 * * MON",
}
# A morning check-in is of no use in the afternoon.
CHECK_IN_STALE_AFTER = 4 * 3600


def chores(services: Services) -> list[Chore]:
    home, settings, store, memory = services.home, services.settings, services.store, services.memory
    honcho.start(settings.honcho, store)
    needed = {
        "flush": lambda: memory.flush.waiting(quiet_only=True) or memory.capture.is_behind(),
        "honcho": lambda: honcho.is_behind(settings.honcho, store),
        "compile": lambda: memory.gate.waiting(due_only=True),
        "voice-profile": lambda: settings.memory.voice_profile and voice.is_behind(store),
        "prune": lambda: pruning.is_due(services),
        "digest": lambda: store.cards.for_digest() or settings.honcho.url,
        "lint": lambda: any(home.concepts.glob("*.md")),
        "pm-summary": lambda: settings.github.repos and settings.github.weekly_summary,
    }
    check_ins = [
        Chore("check-in", f"{at.minute} {at.hour} * * *", lambda: True, kind, CHECK_IN_STALE_AFTER)
        for kind, at in settings.check_ins
        if at
    ]
    return [Chore(name, cron, needed[name]) for name, cron in TIMES.items()] + check_ins
