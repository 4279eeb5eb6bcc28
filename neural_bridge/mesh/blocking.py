"""The library, in its blocking form: the async one's own coroutines, on waits that never yield."""

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from neural_bridge.home import Home
from neural_bridge.mesh.bridge import AsyncNeuralBridge
from neural_bridge.mesh.waiting import Blocking, finish

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _Logic(AsyncNeuralBridge):
    _waits = Blocking()


def _blocking(
    method: Callable[Concatenate[Any, _Arguments], Coroutine[Any, Any, _Result]],
) -> Callable[Concatenate["NeuralBridge", _Arguments], _Result]:
    @functools.wraps(method)
    def call(self: "NeuralBridge", /, *args: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        return finish(method(self._logic, *args, **options))

    return call


class NeuralBridge:
    """Threads may share one."""

    def __init__(
        self,
        redis_url: str | None = None,
        redis_password: str | None = None,
        *,
        key: str | None = None,
        home: Home | None = None,
        patience: float = 30,
    ) -> None:
        """What is not given comes from REDIS_URL, REDIS_PASSWORD, NB_MESH_KEY and the home."""
        self._logic = _Logic(redis_url, redis_password, key=key, home=home, patience=patience)
        self.instance = self._logic.instance
        finish(self._logic.bus.ping())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    @property
    def skipped(self) -> dict[str, int]:
        """How many messages this hub has passed over, by reason."""
        return self._logic.skipped

    def listen(
        self, channel: str, timeout: float | None = None, *, unsigned: bool = False
    ) -> Generator[dict[str, Any]]:
        """Each object announced from this call on, until there has been none for `timeout` seconds."""

        def events() -> Generator[dict[str, Any] | None]:
            subscription = finish(self._logic.subscribe(channel, unsigned=unsigned))
            heard = self._logic.follow(subscription, channel, timeout)
            try:
                yield None
                while True:
                    yield finish(heard.asend(None))
            except StopAsyncIteration:
                return
            finally:
                finish(heard.aclose())
                finish(subscription.close())

        # Its first step subscribes.
        next(started := events())
        return cast(Generator[dict[str, Any]], started)

    close = _blocking(_Logic.close)
    register_capability = _blocking(_Logic.register_capability)
    register_script_capability = _blocking(_Logic.register_script_capability)
    remove_capability = _blocking(_Logic.remove_capability)
    get_capability = _blocking(_Logic.get_capability)
    list_capabilities = _blocking(_Logic.list_capabilities)
    capability_versions = _blocking(_Logic.capability_versions)
    get_listing = _blocking(_Logic.get_listing)
    approve_capability = _blocking(_Logic.approve_capability)
    revoke_capability = _blocking(_Logic.revoke_capability)
    invoke_capability = _blocking(_Logic.invoke_capability)
    serve_capabilities = _blocking(_Logic.serve_capabilities)
    suggest = _blocking(_Logic.suggest)
    list_patterns = _blocking(_Logic.list_patterns)
    handoff_task = _blocking(_Logic.handoff_task)
    handoff_tasks = _blocking(_Logic.handoff_tasks)
    accept_handoff = _blocking(_Logic.accept_handoff)
    accept_handoffs = _blocking(_Logic.accept_handoffs)
    report_progress = _blocking(_Logic.report_progress)
    complete_handoff = _blocking(_Logic.complete_handoff)
    reject_handoff = _blocking(_Logic.reject_handoff)
    get_handoff = _blocking(_Logic.get_handoff)
    wait_for_handoff = _blocking(_Logic.wait_for_handoff)
    host = _blocking(_Logic.host)
    list_hubs = _blocking(_Logic.list_hubs)
    update_mission = _blocking(_Logic.update_mission)
    list_missions = _blocking(_Logic.list_missions)
