"""Which secrets a pattern in a step's `secrets` may match."""

from qinglong.store.base import Reader
from qinglong.store.grants import granted
from qinglong.store.reads import alerts, hooks, secrets, sources, subscriptions


def service_secret_names(db: Reader, project: str) -> set[str]:
    """The secrets that the service itself uses. No pattern hands one to a job, so list each new kind here."""
    return alerts.url_names(db, project) | hooks.secret_names(db, project) | subscriptions.credential_names(db, project)


def names_for_patterns(db: Reader, project: str, source: str) -> set[str]:
    """`source` is what stands before the colon, if anything: a subscription or an import."""
    names = set(secrets.secret_names(db, project)) - service_secret_names(db, project)
    names -= secrets.private_names(db, project)
    if not source:
        return names
    for subscription in subscriptions.readable(db, project):
        if subscription.name == source:
            return granted(db, project, subscription.settings, names)
    return names.intersection(sources.granted_secrets(db, project, source))
