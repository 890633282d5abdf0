"""Add and remove the places that a project's alerts go to."""

from contextlib import suppress

from qinglong.control import private_secrets, secrets
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.model.errors import ConflictError, NotFoundError, QinglongError, suggestion
from qinglong.model.secret import NewItem
from qinglong.model.text import command
from qinglong.store.base import Reader, Transaction
from qinglong.store.reads import alerts as reads
from qinglong.store.wakeups import ALERTS
from qinglong.store.writes import access, alerts

MOST_DEFAULTS = 16


class NoUrlError(QinglongError):
    """A receiver's secret is not set, or cannot be read."""


def url_of(db: Reader, keys: KeyRing, project: str, name: str) -> str:
    try:
        url = secrets.reveal(db, keys, project, name)
    except KeyRingError:
        raise NoUrlError("Its secret cannot be decrypted with the keys at hand. Run 'qinglong doctor'.") from None
    if not url:
        raise NoUrlError(f"Its secret is not set. Run '{command(f'secret set {name}', project)}'.")
    return url


def require(db: Reader, project: str, name: str) -> None:
    known = reads.url_names(db, project) | reads.backlog(db, project).keys()
    if name not in known:
        hint = suggestion(name, known) or f" Add it with '{command(f'alerts add {name}', project)}'."
        raise NotFoundError(f"No alerts go to {name}.{hint}", "receiver_not_found")


def check_new(db: Reader, keys: KeyRing, project: str, name: str, url: str) -> None:
    if len({name, *reads.defaults(db, project)}) > MOST_DEFAULTS:
        raise ConflictError(f"A project has at most {MOST_DEFAULTS} defaults. Remove one first.", "too_many_receivers")
    if name not in reads.url_names(db, project) and secrets.reveal(db, keys, project, name) not in (None, url):
        raise ConflictError(
            f"The secret {name} exists, and is not used for alerts. Choose another name, or delete it first.",
            "secret_exists",
        )


def add(tx: Transaction, keys: KeyRing, project: str, name: str, url: str, with_output: bool, by_owner: bool) -> None:
    access.lock_project(tx, project)
    check_new(tx, keys, project, name, url)
    secrets.put_items(tx, keys, project, name, [NewItem(value=url)], by_owner=by_owner)
    alerts.make_default(tx, project, name, with_output)


def note_test(tx: Transaction, project: str, name: str, failure: str | None) -> None:
    """After a test that passed, what waits goes at once, and what was given up is no longer reported."""
    if failure:
        alerts.note_failure(tx, project, name, failure)
    else:
        alerts.note_delivery(tx, project, name)
        alerts.resume(tx, project, name)
        tx.wake(ALERTS)


def remove(tx: Transaction, keys: KeyRing, project: str, name: str, by_owner: bool) -> list[str]:
    """Returns the tasks that name it. For their sake it then only stops being a default, and its secret stays."""
    access.lock_project(tx, project)
    require(tx, project, name)
    private_secrets.remember(tx, project)
    if task_ids := reads.tasks_naming(tx, project, name):
        if not alerts.unmake_default(tx, project, name):
            raise ConflictError(f"Task {task_ids[0]} names {name} in notify. Change that first.", "receiver_in_use")
        return task_ids
    alerts.delete_receiver(tx, project, name)
    with suppress(NotFoundError):
        secrets.SecretEditor(tx, keys, project, name, by_owner=by_owner).delete()
    return []
