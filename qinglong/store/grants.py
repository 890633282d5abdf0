"""Which secrets a subscription's scripts get. It is looked up at each start, so a change needs no sync."""

from collections.abc import Iterable

from qinglong.model.subscription import SubscriptionSettings
from qinglong.model.variables import matches
from qinglong.store.base import Reader
from qinglong.store.reads import sources, subscriptions


def granted(db: Reader, project: str, settings: SubscriptionSettings, names: Iterable[str]) -> set[str]:
    """Those of the names. A pattern like "qinglong2:*" matches only what that import has brought."""
    candidates, found = set(names), set[str]()
    for source, _, pattern in (each.rpartition(":") for each in settings.secrets):
        among = candidates.intersection(sources.granted_secrets(db, project, source)) if source else candidates
        found.update(name for name in among if matches(pattern, name))
    return found


def not_granted(db: Reader, project: str, settings: SubscriptionSettings, names: list[str]) -> list[str]:
    return sorted(set(names) - granted(db, project, settings, names))


def subscriptions_lacking(db: Reader, project: str, secret: str) -> list[str]:
    """Those whose scripts mention the secret, and do not get it."""
    return [
        each.name
        for each in subscriptions.readable(db, project)
        if secret in subscriptions.variables(db, project, each.name)
        and not granted(db, project, each.settings, [secret])
    ]
