"""How GitHub checks a request, refuses it, and pages an answer."""

import json
import math
from datetime import UTC, datetime

from aiohttp import web

HOST = "github.localhost"
API_HOST = f"api.{HOST}"

MAX_TITLE = 256
MAX_BODY = 65_536
MAX_LABEL = 50
MAX_PER_PAGE = 100


def reply(data, status=200, headers=None):
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return web.json_response(text=text, status=status, headers=headers)


class Refusal(Exception):
    def __init__(self, status, message, **details):
        super().__init__(message)
        self.response = reply(
            {
                "message": message,
                **details,
                "documentation_url": "https://docs.github.com/rest",
                "status": str(status),
            },
            status,
        )


def invalid(resource, name, code="invalid", **details):
    error = {"resource": resource, "code": code, "field": name, **details}
    return Refusal(422, "Validation Failed", errors=[error])


def checked_text(value, resource, name, limit, required=True):
    if not isinstance(value, str | None):
        raise Refusal(422, f"Invalid request.\n\nFor 'properties/{name}', {value!r} is not a string.")
    value = value or ""
    if required and not value.strip():
        raise invalid(resource, name, "missing_field")
    if len(value) > limit:
        message = f"{name} is too long (maximum is {limit} characters)"
        raise invalid(resource, name, "custom", message=message)
    return value


def checked_labels(labels):
    if not isinstance(labels, list):
        raise Refusal(422, f"Invalid request.\n\nFor 'properties/labels', {labels!r} is not an array.")
    names = (label.get("name") if isinstance(label, dict) else label for label in labels)
    return [checked_text(name, "Label", "name", MAX_LABEL) for name in names]


def checked_choice(source, name, choices):
    """The first choice is the default."""
    value = source.get(name, choices[0])
    if value not in choices:
        raise invalid("Issue", name, value=value)
    return value


async def read_json(request, shape=dict):
    try:
        data = json.loads(await request.read())
    except ValueError:
        raise Refusal(400, "Problems parsing JSON") from None
    if not isinstance(data, shape):
        raise Refusal(400, "Body should be a JSON object")
    return data


def updated_since(request, items):
    if "since" not in request.query:
        return items
    try:
        since = datetime.fromisoformat(request.query["since"])
    except ValueError:
        raise invalid("Issue", "since") from None
    return [item for item in items if item.updated_at >= since.replace(tzinfo=since.tzinfo or UTC)]


def page_of(request, items):
    def positive(name, default):
        value = request.query.get(name, "")
        return (value.isdecimal() and int(value)) or default

    size = min(positive("per_page", 30), MAX_PER_PAGE)
    page = positive("page", 1)
    last = math.ceil(len(items) / size)
    pages = {}
    if page < last:
        pages |= {"next": page + 1, "last": last}
    if page > 1:
        pages |= {"prev": page - 1, "first": 1}
    link = ", ".join(
        f'<http://{API_HOST}{request.rel_url.update_query(page=number)}>; rel="{relation}"'
        for relation, number in pages.items()
    )
    shown = items[(page - 1) * size : page * size]
    return reply([item.as_json() for item in shown], headers={"Link": link} if link else None)
