"""The store: its integrity, its clock, and the keys that it needs."""

import time
from collections.abc import Iterator

from qinglong.control.firing import LARGE_STEP_MS
from qinglong.keys.ring import KeyRing, KeyRingError
from qinglong.maintenance.doctor.findings import Finding, ok, problem, warning
from qinglong.model.units import MINUTE
from qinglong.store.base import Store
from qinglong.store.reads import access
from qinglong.store.sqlite import transfer
from qinglong.store.sqlite.store import SqliteStore

# This code did not exist in 2024. A router with no battery boots in 1970, or on the day its firmware was built.
_EARLIEST_MS = 1_735_689_600_000


def check(store: Store, keys: KeyRing) -> Iterator[Finding]:
    """Raises if the store is damaged, as no later check could trust it."""
    if isinstance(store, SqliteStore) and (damage := store.damage()):
        raise store.damaged(damage)
    verdict = "answers" if store.clustered else "passed its integrity check"
    yield ok("integrity", f"The store at {store.location} {verdict}.")
    yield _clock(store)
    yield _keys(store, keys)


def _clock(store: Store) -> Finding:
    now, own_now = store.now(), time.time_ns() // 1_000_000
    reads, fix = f"The clock reads {_utc(now)}", "Set the clock, and keep it set with NTP."
    if now < _EARLIEST_MS:
        return problem("clock", f"{reads}, which is long past.", fix)
    if (latest := transfer.last_written_ms(store)) > now + LARGE_STEP_MS:
        fix = f"{fix} If it is right now, this passes as new runs are stored."
        return problem("clock", f"{reads}, but the last run was stored at {_utc(latest)}.", fix)
    if abs(now - own_now) > MINUTE:
        return warning("clock", f"{reads} in the database, and {_utc(own_now)} on this machine.", fix)
    return ok("clock", f"{reads}.")


def _utc(ms: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(ms // 1000))


def _keys(store: Store, keys: KeyRing) -> Finding:
    fix = "Put the store's key file there, or name it with --keys. If it is lost, set secrets and create tokens again."
    try:
        if lacking := access.keys_in_use(store) - keys.keys().keys():
            return problem("keys", f"{keys.path} lacks keys in use: {', '.join(sorted(lacking))}.", fix)
    except KeyRingError as error:
        return problem("keys", error.message, fix)
    return ok("keys", f"No key in use is missing from {keys.path}.")
