"""Tells the mesh how squads and chains of handoffs are going: ids, agents and status, and no text.

It reads the jobs table, so no workflow knows of it and no turn waits for it.
"""

from neural_bridge.mesh.bridge import AsyncNeuralBridge
from neural_bridge.mesh.models import HANDOFFS, MISSIONS, RESULTS, now
from neural_bridge.model import Outcome
from neural_bridge.store import Store
from neural_bridge.store.mesh_work import Step
from neural_bridge.transports.mesh import MIRRORED


class Mirror:
    def __init__(self, store: Store, bridge: AsyncNeuralBridge) -> None:
        self._store = store
        self._missions = store.missions
        self._bridge = bridge
        self._after = 0

    def leave_the_earlier(self) -> None:
        self.look()
        self._after = self._missions.last_posted()

    def busy(self) -> bool:
        return bool(self._missions.waiting(self._after))

    def look(self) -> None:
        """Put what has happened since the last look in the outbox."""
        read, newest = self._store.marks.get(MIRRORED, 0), self._missions.newest_job()
        if read == newest and not self._missions.moved():
            return
        with self._store.transaction():
            added = self._missions.take_in(read, newest)
            self._store.marks.set(MIRRORED, newest)
            for mission in sorted({*added, *self._missions.moved()}):
                self._update(mission, added.get(mission, set()))

    async def publish(self) -> None:
        while waiting := self._missions.waiting(self._after):
            for id, channel, event, once in waiting:
                await self._bridge.announce(channel, event, once)
                self._missions.mark_sent(id)

    def _update(self, mission: int, new: set[int]) -> None:
        steps, id = self._missions.steps(mission), f"{self._bridge.instance}/mission-{mission}"
        for step in steps:
            if step.job in new:
                self._handoff(HANDOFFS, step, id, "pending")
            if step.outcome and not step.ended:
                self._missions.mark_ended(step.job)
                self._handoff(
                    RESULTS, step, id, "completed" if step.outcome is Outcome.SUCCEEDED else "rejected"
                )
        outcomes = [step.outcome for step in steps]
        status = "running"
        if all(outcomes):
            self._missions.close(mission)
            # A workflow may get over a turn that failed, so its own outcome is the mission's.
            ends = outcomes[:1] if steps[0].workflow else outcomes
            status = next((str(bad) for bad in (Outcome.STOPPED, Outcome.FAILED) if bad in ends), "completed")
        event = {
            "id": id,
            "kind": steps[0].workflow or "chain",
            "status": status,
            "progress": 100 * sum(map(bool, outcomes)) // len(outcomes),
            "agents": list(dict.fromkeys(step.agent for step in steps if step.agent)),
            "timestamp": now(),
        }
        self._missions.post(MISSIONS, event)

    def _handoff(self, channel: str, step: Step, mission: str, status: str) -> None:
        if step.handed_by:
            event = {
                "id": f"{self._bridge.instance}/job-{step.job}",
                "sourceAgent": step.handed_by,
                "targetAgent": step.agent,
                "state": {"status": status, "progress": 100 * (status == "completed")},
                "mission": mission,
                "timestamp": now(),
            }
            self._missions.post(channel, event)
