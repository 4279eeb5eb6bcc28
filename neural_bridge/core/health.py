"""Where each part says how it is doing. `/status` reads it, and the owner is told what needs them."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from neural_bridge.errors import Explained, Fixable, Retryable, UsageLimit
from neural_bridge.markdown import printable
from neural_bridge.model import TO_OWNER, PostKind
from neural_bridge.store import Store
from neural_bridge.store.health import Kind

_ALERTED = "alerted."


class Health:
    def __init__(self, store: Store, wake: Callable[[], None]) -> None:
        self._store = store
        self._wake = wake

    def start_afresh(self) -> None:
        """What an earlier daemon could not tell the owner may be mended by now. If not, it comes up again."""
        with self._store.transaction():
            self._store.conditions.forget_connections()
            if self._store.outbox.withdraw_alerts():
                self._store.marks.forget(_ALERTED)

    def bot(self, name: str, state: str, problem: str = "") -> None:
        self._store.conditions.record(Kind.BOT, name, state, printable(problem))
        # An alert may have been waiting for a bot to carry it.
        self._wake()

    def task(self, name: str, problem: str = "") -> None:
        """Background work has just succeeded or, with a problem, failed."""
        self._store.conditions.record(Kind.TASK, name, "failed" if problem else "ok", printable(problem))

    @contextmanager
    def watching(self, name: str) -> Iterator[None]:
        """Record how the work inside went, if it has a name."""
        problem = ""
        try:
            yield
        except Explained:
            raise
        except Exception as error:
            problem = str(error) if isinstance(error, Fixable | Retryable | UsageLimit) else repr(error)
            raise
        except BaseException:
            name = ""
            raise
        finally:
            if name:
                self.task(name, problem)

    def advise(self, name: str, cure: str) -> None:
        """Something works less well than it could. With no cure, it is mended."""
        self._store.conditions.record(Kind.ADVICE, name, "open" if cure else "ok", cure)

    def alert(self, problem: str, occasion: str = "") -> None:
        """Tell the owner once for each occasion, however often the daemon restarts."""
        digest = hashlib.sha256((problem + occasion).encode()).hexdigest()[:16]
        with self._store.transaction():
            if self._store.marks.set(_ALERTED + digest, 1):
                self._store.outbox.announce(TO_OWNER, PostKind.NOTICE, f"⚠️ {printable(problem)}")
        self._wake()
