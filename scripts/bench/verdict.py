"""Judges a campaign by what the chats and GitHub show at its end."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tests.world import World, said


@dataclass
class Sent:
    number: int
    place: Any
    on_telegram: bool


@dataclass
class Verdict:
    counts: dict[str, int]
    broken: dict[str, list[Any]]
    """The cases in which each promise was broken."""


def _numbers(pattern: str, texts: list[str]) -> Counter[int]:
    return Counter(int(number) for text in texts for number in re.findall(pattern, text))


def _explained(world: World, wishes: str, shown: list[str]) -> set[int]:
    """The requests whose turn was given up. Only the store knows which request a notice is about."""
    rows = world.sql(
        "SELECT m.text, o.id, o.text FROM jobs j JOIN messages m ON m.seq = j.message "
        "JOIN outbox o ON o.job = coalesce(j.lead, j.id) AND o.kind = 'notice' AND o.text LIKE '⚠️%'"
    )
    notices = Counter({post: notice for _, post, notice in rows}.values())
    told = {notice for notice, count in notices.items() if sum(notice in text for text in shown) >= count}
    return set(_numbers(rf"please (?:{wishes}) (\d+)", [text for text, _, notice in rows if notice in told]))


def judge(world: World, sent: list[Sent]) -> Verdict:
    places = {id(each.place): each for each in sent}.values()
    discord = [text for each in places if not each.on_telegram for text in said(each.place)]
    telegram = [text for each in places if each.on_telegram for text in said(each.place)]
    shown = discord + telegram
    answered, checked = _numbers(r"answered-(\d+)", shown), _numbers(r"checked-(\d+)", shown)
    explained = _explained(world, "chat|file|comment|hand", shown)
    handed, asked_to_write = _numbers(r"handing-(\d+)", shown), _numbers(r"writing-(\d+)", shown)

    issues = world.github.issues()
    things = [(issue.title, issue.url) for issue in issues[1:]]
    things += [(comment.body, comment.url) for comment in issues[0].comments]
    written = _numbers(r"write-(\d+)", [text for text, _ in things])
    receipts = {url for text in shown for url in re.findall(r"https://github\S+", text)}
    failures = sum(text.count("❌") for text in shown)
    unknown = sum(text.count("outcome unknown") for text in shown)
    unreported = [url for _, url in things if url not in receipts]

    def repeats(texts: list[str]) -> list[str]:
        marks = r"(?:answered-|checked-|please check )\d+|https://github\S+"
        counts = Counter(mark for text in texts for mark in re.findall(marks, text))
        return [mark for mark, count in counts.items() for _ in range(count - 1)]

    def halves(texts: list[str]) -> list[str]:
        return [text for text in texts if "Let me" in text and not re.search(r"ed-\d+\.|…$", text)]

    counts = {
        "Messages sent": len(sent),
        "  answered": len(answered),
        "  given up, with an explanation": len(explained),
        "Turns": world.sql("SELECT count(*) FROM jobs WHERE lead IS NULL")[0][0],
        "Handoffs answered": len(checked),
        "GitHub writes": len(things),
        "  reported as failed or unknown": failures,
        "Telegram messages": len(telegram),
        "  repeats, which it cannot prevent": len(repeats(telegram)),
        "  first words left behind, likewise": len(halves(telegram)),
    }
    return Verdict(
        counts,
        {
            "messages lost": [each.number for each in sent if each.number not in {*answered, *explained}],
            "handoffs lost": sorted({*handed} - {*checked} - _explained(world, "check", shown)),
            "GitHub writes made twice": [number for number, count in written.items() if count > 1],
            "GitHub writes dropped in silence": sorted({*asked_to_write} - {*written})[failures:],
            "GitHub writes that no reply asked for": sorted({*written} - {*asked_to_write}),
            "GitHub writes without a receipt": unreported[unknown:],
            "receipts without a write": sorted(receipts - {url for _, url in things}),
            "Discord replies shown twice": repeats(discord),
            "Discord drafts left behind": halves(discord),
            "tracebacks in the logs": re.findall(r"Traceback.*", world.logs()),
        },
    )
