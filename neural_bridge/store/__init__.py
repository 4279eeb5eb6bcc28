"""All state, in one SQLite file. Calls are short and synchronous; several go together in `transaction`."""

from functools import partial
from pathlib import Path

from neural_bridge.store.actions import Actions
from neural_bridge.store.attachments import Attachments
from neural_bridge.store.cards import Cards
from neural_bridge.store.conversations import Conversations
from neural_bridge.store.database import Database
from neural_bridge.store.entries import Entries
from neural_bridge.store.gathering import Gathering
from neural_bridge.store.health import Alarms, Conditions, Usage
from neural_bridge.store.integrity import Seal
from neural_bridge.store.jobs import Jobs
from neural_bridge.store.marks import ChildLedger, Marks
from neural_bridge.store.mesh_work import Errands, Missions, Visits
from neural_bridge.store.outbox import Outbox, Parts
from neural_bridge.store.proposals import Proposals
from neural_bridge.store.provenance import Provenance
from neural_bridge.store.pruning import Pruning
from neural_bridge.store.schedules import Schedules
from neural_bridge.store.steps import Steps
from neural_bridge.store.transcripts import Transcripts


class Store:
    def __init__(self, path: Path) -> None:
        database = Database(path)
        self.transaction = database.transaction
        self.sync = database.sync
        self.suspect, self.fail = database.suspect, database.fail
        self.seal = partial(Seal, database)
        self.halt_on_failure = database.halt_on_failure
        self.halt_on_failure()
        self.conversations = Conversations(database)
        self.transcripts = Transcripts(database)
        self.jobs = Jobs(database)
        self.gathering = Gathering(database)
        self.steps = Steps(database)
        self.schedules = Schedules(database)
        self.entries = Entries(database)
        self.proposals = Proposals(database)
        self.actions = Actions(database)
        self.cards = Cards(database)
        self.outbox = Outbox(database)
        self.parts = Parts(database)
        self.provenance = Provenance(database)
        self.attachments = Attachments(database)
        self.conditions = Conditions(database)
        self.alarms = Alarms(database)
        self.pruning = Pruning(database)
        self.usage = Usage(database)
        self.errands = Errands(database)
        self.visits = Visits(database)
        self.missions = Missions(database)
        self.marks = Marks(database)
        self.children = ChildLedger(database)
