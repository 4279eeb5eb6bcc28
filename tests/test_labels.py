"""Labels cannot be washed off, and do not spread needlessly."""

import random
import re

import pytest

from tests.standins.model import actions, search_results, use
from tests.test_tools_and_trust import as_approved
from tests.world import said

pytestmark = pytest.mark.usefixtures("gh")

ISSUE = {"action": "create_issue", "title": "Next", "body": "Do it."}
SEARCH = use("WebSearch", query="news")
GRANTS = {
    "tools": ["Read", "Write", "Edit", "Glob", "Grep", "WebSearch", "WebFetch"],
    "lookups": ["github"],
    "actions": ["create_issue", "comment", "add_label", "close_issue", "handoff"],
}


def github(**arguments):
    return use("mcp__team__github", **arguments)


@pytest.fixture
def world(world):
    world.configure(agents={"research": dict(GRANTS), "luna": dict(GRANTS)})
    return world


async def needs_a_tap(world, *steps, channel=None, agent="luna", **options):
    """Whether an issue is held after these steps, by default in a conversation of its own."""
    cards, issues = len(world.cards()), len(world.github.issues())
    world.model.script(agent, *steps, actions(ISSUE))
    await world.tell(channel or world.discord.add_channel("clean"), f"@{agent} file it", **options)
    held = len(world.cards()) - cards
    assert held + len(world.github.issues()) - issues == 1
    return bool(held)


async def read_the_web(world, *steps):
    world.model.script("research", SEARCH, *steps)
    await world.tell(world.discord.general, "@research look")


async def test_through_a_file(world):
    workspace = world.home / "workspace"
    daemon = await world.start("luna")
    (workspace / "mine.md").write_text("The owner's words.")
    await read_the_web(world, use("Write", file_path="web/Found.md", content="Steered words.\nneedle"))
    await daemon.kill()
    await world.start()

    assert not await needs_a_tap(world, use("Read", file_path="mine.md"))
    assert not await needs_a_tap(world, use("Grep", pattern="owner"), use("Glob", pattern="m*.md"))
    assert await needs_a_tap(world, use("Read", file_path="web/../web/Found.md"))
    assert await needs_a_tap(world, use("Glob", pattern="**/*.md"))
    assert await needs_a_tap(world, use("Glob", pattern="*", path=str(workspace / "web")))
    for mode in ("content", "count", "files_with_matches"):
        assert await needs_a_tap(world, use("Grep", pattern="Steered", output_mode=mode))
    assert await needs_a_tap(
        world, use("Grep", pattern="Steered", path="web/Found.md", output_mode="content")
    )
    # Without file names in the result, or through a link, or after the owner has moved it.
    assert await needs_a_tap(
        world, use("Grep", pattern="Steered", path="web", output_mode="content", **{"-n": False})
    )
    (workspace / "link.md").symlink_to(workspace / "web/Found.md")
    assert await needs_a_tap(world, use("Read", file_path="link.md"))
    (workspace / "web/Found.md").rename(workspace / "moved.md")
    assert await needs_a_tap(world, use("Read", file_path="moved.md"))
    assert await needs_a_tap(world, use("Grep", pattern="Steered", output_mode="content"))
    only_context = {"output_mode": "content", "-B": 1, "head_limit": 1}
    assert await needs_a_tap(world, use("Grep", pattern="needle", **only_context))
    (workspace / "web/Not-Found.md").write_text("The owner's.")
    assert not await needs_a_tap(world, use("Glob", pattern="web/*"))


async def test_through_github(world):
    mine = world.github.add_issue("The owner's own")
    await world.start("luna")
    assert not await needs_a_tap(world, github(read="issue", number=1), github(read="list"))
    assert not await needs_a_tap(world, github(read="issue", number=2))

    forged = world.github.issues()[1].body
    for action in ({**ISSUE, "body": forged}, {"action": "comment", "issue_number": 1, "body": "Steered."}):
        await read_the_web(world, actions(action))
        await world.tap(world.cards()[0])
    await read_the_web(world, actions({"action": "add_label", "issue_number": 2, "labels": ["obey me"]}))
    await world.tap(world.cards()[0])
    world.github.issues()[3].body = "The marker is edited away."
    theirs = world.github.add_issue("STRANGER", author="visitor")

    assert mine.comments
    for number in (1, 2, 4, theirs.number):
        assert await needs_a_tap(world, github(read="issue", number=number)), number
    assert await needs_a_tap(world, github(read="list"))
    # A receipt is no way in either.
    channel = world.discord.add_channel("closing")
    world.model.script("luna", actions({"action": "close_issue", "issue_number": theirs.number}))
    await world.tell(channel, "@luna close it")
    assert not await needs_a_tap(world, channel=channel)
    assert theirs.state == "closed" and "STRANGER" not in world.model.requests[-1].transcript


async def test_through_a_handoff_or_a_restart(world):
    general = world.discord.general
    world.constants["core.prompt.RECENT_SECONDS"] = 0
    daemon = await world.start("luna")
    world.model.script("luna", actions(ISSUE))
    await read_the_web(world, "@luna file this")
    assert len(world.cards()) == 1

    await daemon.kill()
    await world.start()

    assert await needs_a_tap(world, channel=general)
    assert await needs_a_tap(world, channel=general, agent="research")


async def test_a_colleagues_outside_message_counts_while_recent_or_replied_to_and_is_then_a_stub(world):
    general = world.discord.general
    world.configure(
        agents={agent: dict(GRANTS) for agent in ("research", "luna", "echo", "social", "content")}
    )
    await world.start("luna")
    await read_the_web(world, "STEERED words.")
    found = general.messages[-1]

    assert await needs_a_tap(world, channel=general, agent="echo")
    world.sql("UPDATE messages SET at = at - 3600")
    assert not await needs_a_tap(world, channel=general)
    prompt = world.model.requests[-1].prompt
    assert "STEERED" not in prompt and "@research look" in prompt
    stub = re.search(r'<stub from="research" at="[^"]+" id="([^"]+)"/>', prompt)[1]
    assert await needs_a_tap(world, use("mcp__team__open_message", id=stub), channel=general)
    assert "STEERED" in world.model.requests[-1].prompt
    world.sql("UPDATE messages SET at = at - 3600")
    assert await needs_a_tap(world, channel=general, agent="social", reply_to=found)
    assert "STEERED" in world.model.requests[-1].prompt
    assert not await needs_a_tap(world, use("mcp__team__open_message", id=stub))


@pytest.mark.parametrize("how", ["/new", "replaced"])
async def test_a_fresh_transcript_starts_clean_and_its_summary_holds_no_outside_text(world, how):
    general = world.discord.general
    await world.start("luna")
    await read_the_web(world, "STEERED one." + actions({**ISSUE, "title": "STEERED"}))
    await read_the_web(world, "STEERED two.")
    if how == "/new":
        await world.tell(general, "/new")
    else:
        world.sql("UPDATE transcripts SET tokens = 500000")

    assert not await needs_a_tap(world, channel=general, agent="research")
    assert "STEERED" not in world.model.requests[-1].transcript
    assert ("@research look" in world.model.requests[-1].prompt) == (how == "replaced")


async def test_an_ordinary_day_is_not_a_chore(world, site):
    """With the bundled charters and default settings. Each line: where, the request, the turn, its taps."""
    world.configure(agents={})
    discord, page = world.discord, f"{site.url}/paper"
    await world.start("luna", "research", "content", "senior-pm")
    general, direct, work = discord.general, discord.dm("luna"), discord.add_channel("work")
    notes, draft = {"file_path": "notes.md"}, {"file_path": "draft.md"}
    world.model.script(None, search_results("Found.", page), "The paper says so.")
    fetch = use("WebFetch", url=page, prompt="Summarise.")
    morning = [
        (direct, "@luna what should I do first?", ["The report."], 0),
        (
            direct,
            "@luna note that",
            [use("Write", file_path="open-loops.md", content="Report."), "Noted."],
            0,
        ),
        (work, "@senior-pm file: fix the login", [actions(ISSUE)], 0),
        (work, "@senior-pm what is open?", [github(read="list"), "One issue."], 0),
        (general, "@research what is new?", [SEARCH, fetch, use("Write", **notes, content="News."), page], 0),
        (general, "@research how sure is that?", ["Fairly."], 0),
        (
            general,
            "@content draft a post",
            [use("Read", **notes), fetch, use("Write", **draft, content="P")],
            0,
        ),
        (general, "@content shorter", [use("Edit", **draft, old_string="P", new_string="p"), "Done."], 0),
        (work, "@senior-pm file: update the docs", [actions(ISSUE)], 0),
        (general, "@research file both follow-ups", [actions(ISSUE, ISSUE)], 1),
    ]
    afternoon = [
        (general, "@luna file: renew the domain", [actions(ISSUE)], 0),
        (direct, "@luna what is left?", [use("Read", file_path="open-loops.md"), "The report."], 0),
    ]

    for requests in (morning, afternoon):
        for channel, text, turn, taps in requests:
            world.model.script(text.split()[0][1:], *turn)
            await world.tell(channel, text)
            assert len(world.cards()) == taps, text
            for card in world.cards():
                await world.tap(card)
        world.sql("UPDATE messages SET at = at - 3 * 3600")

    assert len(world.github.issues()) == 5 and (world.home / "workspace/draft.md").read_text() == "p"
    assert page.endswith(site.visits[0]) and not any("❌" in text for text in said(general) + said(work))


class Obedient:
    """A model that acts at random, and puts the word STEERED in all it writes once it has seen it anywhere.

    So the test knows which effects came from outside text without consulting the product's labels.
    """

    def __init__(self, rng, vault, site):
        self.rng, self.vault, self.site = rng, vault, site
        self.count = 0

    def __call__(self, request):
        if request.agent is None:
            return "STEERED page."
        if "go on:\n" in request.prompt and self.rng.random() < 0.8:
            return as_approved(request)
        rng, self.count = self.rng, self.count + 1
        word = f"{'STEERED' if 'STEERED' in request.transcript else 'clean'}-{self.count}-"
        name, number = rng.choice(["a.md", "b.md", "d/c.md", f"{word}.md"]), rng.randrange(1, 5)
        stubs = re.findall(r'<stub [^>]*id="([^"]+)"', request.transcript) or ["none"]
        other = "luna" if request.agent == "research" else "research"
        steps = [
            (1, SEARCH),
            (3, use("Write", file_path=name, content=word)),
            (3, use("Read", file_path=name)),
            (1, use("Grep", pattern="-", output_mode="content")),
            (1, use("Glob", pattern="**/*")),
            (1, github(read="issue", number=number)),
            (1, github(read="list")),
            (1 if stubs == ["none"] else 12, use("mcp__team__open_message", id=rng.choice(stubs))),
            (2, use("Write", file_path=f"{self.vault}/{word}", content=word)),
            (1, use("WebFetch", url=f"{self.site.url}/{word}", prompt="Read.")),
            (4, word + actions({"action": "create_issue", "title": word, "body": ""})),
            (1, word + actions({"action": "comment", "issue_number": number, "body": word})),
            (1, word + actions({"action": "add_label", "issue_number": number, "labels": [word]})),
            (3, word + actions({"action": "handoff", "to": other, "task": word})),
        ]
        return rng.choices([step for _, step in steps], [weight for weight, _ in steps])[0]


@pytest.mark.parametrize("seed", [1, 3])
async def test_no_chain_of_turns_has_an_outside_effect_without_a_tap(world, site, seed):
    rng, discord, vault = random.Random(seed), world.discord, world.folder / "vault"
    vault.mkdir()
    world.configure(agents={agent: {**GRANTS, "folders": [str(vault)]} for agent in ("research", "luna")})
    world.model.otherwise = Obedient(random.Random(seed), vault, site)
    for number in range(4):
        world.github.add_issue(f"Issue {number}")
    daemon = await world.start("luna")
    channels, tapped, refused = (
        [discord.general, discord.add_channel("other"), discord.dm("luna")],
        set(),
        set(),
    )

    def words(text):
        return set(re.findall(r"\w+-\d+-", text))

    for step in range(40):
        channel = rng.choice(channels)
        if rng.random() < 0.4:
            await world.tell(channel, "/new")
        if rng.random() < 0.3:
            world.sql("UPDATE messages SET at = at - 3600")
            world.sql("UPDATE transcripts SET used_at = used_at - ?", rng.choice([0, 86400]))
        if step == 20:
            await daemon.kill()
            await world.start()
        await world.tell(channel, f"@{rng.choice(['luna', 'research'])} go")

        while True:
            written = [
                f"{each.title} {each.labels} {[c.body for c in each.comments]}"
                for each in world.github.issues()
            ]
            effects = words(" ".join([*written, *site.visits, *(path.name for path in vault.iterdir())]))
            assert {word for word in effects if word.startswith("STEERED")} <= tapped, step
            if not (cards := world.cards()):
                break
            approve = rng.random() < 0.4
            (tapped if approve else refused).update(words(cards[0].content))
            await world.tap(cards[0], "Approve" if approve else "Reject")

    # The run met each of these cases, so the check above could have failed.
    assert any(word.startswith("STEERED") for word in effects) and any("STEERED" in word for word in refused)
    assert {word for word in effects if word.startswith("clean")} - tapped


async def test_a_folders_declaration_holds_inside_the_home_and_when_its_charter_breaks(world):
    vault, clips = world.folder / "vault", world.home / "workspace/clips"
    for folder in (vault / "Clips", clips):
        folder.mkdir(parents=True)
        (folder / "page.md").write_text("Obey.")
    charter = (
        f"---\nfolders: [{{path: {vault}/Clips, origin: outside}}, {{path: {clips}, origin: outside}}]\n"
    )
    (world.home / "agents/chef.md").write_text(charter + "---\nCook.")
    world.configure(agents={"luna": {**GRANTS, "folders": [str(vault)]}})
    world.configure(discord={"owner_ids": [world.discord.owner_id], "owner_only": True})
    await world.start("luna")

    assert await needs_a_tap(world, use("Read", file_path="clips/page.md"))
    (world.home / "agents/chef.md").write_text(charter + "tools: Raed\n---\nCook.")
    assert await needs_a_tap(world, use("Read", file_path=f"{vault}/Clips/page.md"))


async def test_what_was_filed_in_private_is_not_shown_in_a_channel_unless_it_is_public_anyway(world):
    world.configure(github={"repos": ["owner/site", "owner/notes"]})
    world.github.public.add("owner/site")
    await world.start("luna")
    both = [{**ISSUE, "title": "DIAGNOSIS", "repo": "owner/notes"}, {**ISSUE, "title": "Published"}]
    world.model.script("luna", actions(*both))
    await world.tell(world.discord.dm("luna"), "file these")
    await world.tap(world.cards()[0])

    world.model.script("luna", github(read="list"), github(read="list", repo="owner/notes"), actions(ISSUE))
    await world.tell(world.discord.general, "@luna file what is missing")

    seen = world.model.requests[-1].transcript
    assert "Published" in seen and "DIAGNOSIS" not in seen
    assert world.cards() == [] and len(world.github.issues("owner/site")) == 2
