"""Whether gh's login can do in a repository what the team will ask of it."""

from neural_bridge.errors import Fixable
from neural_bridge.github.client import Client, NotFound


class NoSuchRepository(Fixable):
    """Or none that this login may see."""


async def check(client: Client, repo: str) -> None:
    try:
        found = await client.get(f"repos/{repo}")
    except NotFound as error:
        raise NoSuchRepository(
            f"gh's login sees no repository {repo}. Check the name. For a private one, run "
            "`gh auth refresh -s repo`."
        ) from error
    if found["full_name"].lower() != repo.lower():
        raise NoSuchRepository(f"{repo} has moved to {found['full_name']}. Use that name.")
    if found["archived"]:
        raise Fixable(f"{repo} is archived. Unarchive it in its settings, or use another.")
    if not found["has_issues"]:
        raise Fixable(f"{repo} has no issues. Turn them on in its settings, under Features.")
    if not found.get("permissions", {}).get("push", True):
        raise Fixable(f"gh's login cannot push to {repo}, so GitHub would drop labels. Get write access.")
