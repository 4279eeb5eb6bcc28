"""Where each part says how it is doing. `/status` reads it, and the owner is told what needs them."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from neural_bridge.errors import Explained, Fixable, Retryable, UsageLimit
from neural_bridge.markdown import printable
from neural_bridge.model import TO_OWNER, PostKind
from neural_bridge.store import Store
from neural_bridge.store.health import ALERTED, MISSING, Condition, Kind

LOGIN = "Claude login"
_STARTING = "Starting the bots"


class Health:
    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        self._store = store
        self._wake = wake
        self.bot_changed: Callable[[], None] = lambda: None

    def start_afresh(self) -> None:
        """What an earlier daemon could not tell the owner may be mended by now. If not, it comes up again."""
        with self._store.transaction():
            self._store.conditions.forget_connections()
            self._store.outbox.withdraw_alerts()
            self._store.alarms.forget_withdrawn()

    def bot(self, name: str, state: str, problem: str = "") -> None:
        self._store.conditions.record(
            Kind.BOT, name, state, printable(problem), failures=state != "connected"
        )
        self.bot_changed()
        # An alert may have been waiting for a bot to carry it.
        self._wake()

    def tokens_gone(self, bots: Sequence[str]) -> None:
        """Only the first start that misses a bot says so, since the owner may have meant it."""
        told = self._store.alarms.parts()
        if not (news := [bot for bot in bots if (Kind.BOT, bot) not in told]):
            return
        problem = (
            f"No token is found any more for {', '.join(news)}. Run `neural-bridge setup --bot AGENT`, and "
            "restart. If you removed it on purpose, do nothing: this goes away at the next restart."
        )
        with self._store.transaction():
            for bot in news:
                self.bot(bot, MISSING, problem)
            self.sound(problem, [each for each in self._store.conditions.all() if each.state == MISSING])

    def task(self, name: str, problem: str = "") -> None:
        """Background work has just succeeded or, with a problem, failed."""
        self._task(name, problem, failures=bool(problem))

    def _task(self, name: str, problem: str, failures: int) -> None:
        state = "failed" if problem else "ok"
        self._store.conditions.record(Kind.TASK, name, state, printable(problem), failures=failures)

    def login(self, problem: str = "") -> None:
        """Claude has just served a call or, with a problem, refused the account."""
        if problem or self._store.conditions.is_failing(Kind.TASK, LOGIN):
            self.task(LOGIN, problem)

    def starting(self, problem: str) -> None:
        """What has kept some bots from even being tried, if anything."""
        if problem or self._store.conditions.is_failing(Kind.TASK, _STARTING):
            self.task(_STARTING, problem)
        if problem:
            self.alert(problem)

    @contextmanager
    def watching(self, name: str) -> Iterator[None]:
        """Record how the work inside went, if it has a name."""
        problem, failures = "", 0
        try:
            yield
        except Explained:
            raise
        except Exception as error:
            problem = str(error) if isinstance(error, Fixable | Retryable | UsageLimit) else repr(error)
            # It is only waiting, and goes on by itself.
            failures = not isinstance(error, UsageLimit)
            raise
        except BaseException:
            name = ""
            raise
        finally:
            if name:
                self._task(name, problem, failures)

    def advise(self, name: str, cure: str) -> None:
        """Something works less well than it could. With no cure, it is mended."""
        self._store.conditions.record(Kind.ADVICE, name, "open" if cure else "ok", cure, failures=bool(cure))

    def alert(self, problem: str, occasion: str = "") -> None:
        """Tell the owner once for each occasion, however often the daemon restarts.

        The all-clear follows when the bots and tasks that have reported this problem work again.
        """
        store, mark = self._store, ALERTED + hashlib.sha256((problem + occasion).encode()).hexdigest()[:16]
        with store.transaction():
            post = store.marks.get(mark, 0) or self.sound(problem, ())
            store.marks.set(mark, post)
            reporting = (each for each in store.conditions.all() if each.detail == printable(problem))
            store.alarms.add(post, (each for each in reporting if each.kind != Kind.ADVICE))

    def sound(self, words: str, about: Sequence[Condition]) -> int:
        with self._store.transaction():
            post = self._store.outbox.announce(TO_OWNER, PostKind.NOTICE, f"⚠️ {printable(words)}")
            self._store.alarms.add(post, about)
        self._wake()
        return post

    def all_clear(self, names: str) -> None:
        # Not a notice, which a restart would withdraw.
        self._store.outbox.announce(TO_OWNER, PostKind.REPLY, f"✅ Working again: {names}.")
        self._wake()
