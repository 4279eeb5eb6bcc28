"""What the memory tests share: a scripted flush, writer and judge."""

import re

import yaml

from tests.standins.model import fill


def promote(request):
    return fill(reason="Sound.", checks_triggered=[], verdict="PROMOTE")


def write_up(request):
    given = request.given
    title = given["slug"].replace("-", " ").capitalize()
    return fill(
        title=title,
        body=" ".join(each["quote"] for each in given["quotes"]),
        related=given["known_concepts"][:2],
    )


def keep_everything(request):
    """A flush that makes a note and a concept of each entry, named after its last word."""
    texts = [entry["text"] for entry in request.given["entries"]][:5]
    points = [{"text": text, "quote": text} for text in texts]
    concepts = [
        {"slug": f"about-{re.findall('[a-z]+', text.lower())[-1]}", "summary": text, "quotes": [text]}
        for text in texts
    ]
    return fill(decisions=points, notes=points, concepts=concepts)


def agree_to_everything(world):
    steps = {"flush": keep_everything, "write": write_up, "judge": promote}
    world.model.otherwise = lambda request: (
        steps[request.agent](request) if request.agent in steps else "Noted"
    )


def front_matter(path):
    return yaml.safe_load(path.read_text().split("---\n")[1])


def recalled(request):
    found = re.search("<recalled>(.*)</recalled>", request.prompt, re.DOTALL)
    return found[1] if found else ""
