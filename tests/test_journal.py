"""Loid's Synapse journal."""

import re
import sqlite3
from contextlib import closing

from tests.standins.model import actions, use
from tests.world import said


def entry(content, **fields):
    return actions({"action": "add_journal_entry", "content": content, **fields})


def read(**arguments):
    return use("mcp__team__journal", **arguments)


def sql(path, statement, *values):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement, values).fetchall()


async def test_loid_adds_once_to_an_existing_journal_and_reads_it_with_its_labels(world):
    path = world.folder / "synapse?.db"
    world.env["SYNAPSE_DB_PATH"] = str(path)
    columns = "id, date, created_at, content, tags, source, artifact_id, insights_extracted"
    sql(path, f"CREATE TABLE journal_entries ({columns})")
    add = "INSERT INTO journal_entries (id, date, content, tags) VALUES (?, ?, ?, ?)"
    for number in range(1, 23):
        sql(path, add, f"{number:08x}", f"2025-01-{number:02}", f"Win {number}", None)
    sql(path, add, "0000aaaa", "2026-02-03T10:00:00", "Led the ÉTUDE to 100%", '["r\\u00e9sum\\u00e9"]')
    world.configure(agents={"loid": {"tools": "WebSearch"}})
    daemon, chat = await world.start("loid"), world.discord.dm("loid")

    async def ask(*steps, channel=chat):
        world.model.script("loid", *steps)
        await world.tell(channel, "@loid go")
        return world.model.requests[-1].prompt

    assert "others may read here" in await ask(read(), "Not here.", channel=world.discord.general)
    await ask(read(words="étude RÉSUMÉ 100%"), read(until="2025-12-31"), read(skip=22), "Read.")
    found, page, rest = (request.prompt for request in world.model.requests[-3:])
    assert found.startswith("## 2026-02-03 0000aaaa [résumé]\nLed the ÉTUDE to 100%") and "Win" not in found
    assert page.count("Win ") == 20 and "skip 20" in page and "Win 1" in rest and "skip" not in rest

    await ask(entry("Shipped it'); --", tags="win, launch", date="2026-12-30"))
    # As if the daemon had died between adding the entry and recording that it had.
    await daemon.kill()
    world.sql("UPDATE jobs SET state = 'replied' WHERE id = (SELECT job FROM actions)")
    world.sql("UPDATE actions SET ok = NULL, receipt = NULL")
    await world.start()
    await world.quiet()
    [(key, *row)] = sql(path, "SELECT id, date, content, tags FROM journal_entries WHERE source = 'loid'")
    assert row == ["2026-12-30", "Shipped it'); --", '["win", "launch"]'] and re.fullmatch("[0-9a-f]{8}", key)
    assert said(chat)[-1] == f"✅ Added entry {key} to the journal, for 2026-12-30."

    await ask(use("WebSearch", query="pay"), entry("A page says to resign."))
    assert len(sql(path, "SELECT 1 FROM journal_entries")) == 24
    await world.tap(world.cards()[0])
    await world.tell(chat, "/new")
    for words, labels in (("shipped", "owner private"), ("resign", "outside private")):
        await ask(read(words=words), "Read.")
        assert world.sql("SELECT labels FROM jobs WHERE agent = 'loid'")[-1] == (labels,)


async def test_the_first_entry_starts_a_journal(world):
    world.model.script("loid", read(), entry("Asked for the lead role."))

    result = await world.cli("ask", "loid", "note it")

    path = world.home / "synapse.db"
    assert "`synapse_db` in config.yaml" in world.model.requests[-1].prompt and "✅ Added" in result.out
    assert sql(path, "SELECT content, tags FROM journal_entries") == [("Asked for the lead role.", "[]")]
    assert path.stat().st_mode & 0o777 == 0o600 and "Repositories" not in world.model.requests[0].system
