"""The waiting read."""

import json
import random
import select
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qinglong.http.server import HttpServer
from qinglong.http.transport import MOST_WAITERS
from qinglong.store.changes import Changed
from qinglong.store.postgres.store import _marking
from qinglong.store.wakeups import CHANGES
from qinglong.store.writes import alerts
from tests.http.wire import request
from tests.support.api import P
from tests.support.waiting import wait_for

TASKS = """
[tasks.job]
run = "true"
[tasks.talker]
run = "until [ -e say ]; do sleep 0.02; done; echo hello; until [ -e stop ]; do sleep 0.02; done"
"""


def admissions(site):
    return site.store.rows("SELECT count(*) FROM audit WHERE operation_id = 'changes.read'")[0][0]


def answer(wire):
    status, _, body = wire.reply()
    assert status == 200, body
    return json.loads(body)


def is_answered(wire):
    return bool(select.select([wire.socket], [], [], 0)[0])


@pytest.fixture
def waiter(connect):
    """Makes a call that waits for longer than the socket would, and returns once it is admitted."""

    def make(site, server, token, query=""):
        cursor = server.get("changes", token).json["cursor"]
        before = admissions(site)
        wire = connect(server).send(request("GET", f"{P}/changes?after={cursor}&wait=300{query}", token))
        # Less than a round of the engine, which would make up for a lost wake-up.
        wire.socket.settimeout(20)
        wait_for(lambda: admissions(site) > before)
        return wire

    return make


def test_it_names_what_changed_and_reads_are_no_change(any_api):
    site = any_api.site
    site.apply(TASKS)
    first = any_api.get("changes").json
    assert first["changed"] == []
    cursor = first["cursor"]
    for change, expected in [
        (lambda: (any_api.get("overview"), any_api.get("runs", 401, token=None)), []),
        (lambda: site.apply(TASKS), []),
        (lambda: site.apply(TASKS, project="other"), []),
        (lambda: site.switch("job", False), ["tasks"]),
        (lambda: site.start("job"), ["runs", "tasks"]),
        (lambda: site.secret("A", "one&two"), ["secrets"]),
        (lambda: site.perform("secret.item.switch", {"enabled": False}, name="A", item="1"), ["secrets"]),
        (lambda: site.change(alerts.note_delivery, "default", "HOOK"), ["alerts"]),
        (lambda: site.delete("talker"), ["tasks"]),
    ]:
        change()
        reply = any_api.get(f"changes?after={cursor}").json
        assert reply["changed"] == expected
        assert reply["cursor"] > cursor if expected else reply["cursor"] == cursor
        cursor = reply["cursor"]
    assert any_api.get(f"changes?after={first['cursor']}").json["changed"] == ["runs", "tasks", "secrets", "alerts"]
    assert any_api.get(f"changes?after={cursor * 2}").json == {"cursor": cursor, "changed": list(Changed)}
    any_api.get("changes?after=1&wait=301", 400, "invalid_changes_query")


def test_a_commit_writes_no_mark_until_someone_has_asked_again(api):
    site = api.site
    site.apply(TASKS)
    api.get("changes")
    woken = []
    site.store.folder.wake = woken.append
    for _ in range(3):
        site.start("job")
    assert [CHANGES in topics for topics in woken] == [True, False, False]


def test_no_change_is_missed_among_writers_and_readers(any_site):
    site, done, stale = any_site, threading.Event(), []
    site.apply("".join(f'[tasks.t{number}]\nrun = "true"\n' for number in range(3)))

    def write(number):
        for _ in range(25):
            site.start(f"t{number}")

    def follow(seed):
        """Reloads only when told to, as a page does."""
        cursor, shown, pauses = 0, 0, random.Random(seed)
        while True:
            is_last = done.wait(pauses.random() / 500)
            stored = site.store.rows("SELECT count(*) FROM runs")[0][0]
            reply = site.read("changes.read", after=cursor)
            cursor = reply["cursor"]
            if "runs" in reply["changed"]:
                shown = site.store.rows("SELECT count(*) FROM runs")[0][0]
            stale.append(shown < stored)
            if is_last:
                return

    writers = [threading.Thread(target=write, args=(number,)) for number in range(3)]
    readers = [threading.Thread(target=follow, args=(seed,)) for seed in range(3)]
    for thread in readers + writers:
        thread.start()
    for thread in writers:
        thread.join()
    done.set()
    for thread in readers:
        thread.join()
    assert len(stale) >= 3
    assert not any(stale)


def test_a_reader_waits_for_a_commit_that_found_the_old_mark(cluster_site):
    site = cluster_site
    site.read("changes.read")
    site.apply(TASKS)
    blocked = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor() as pool:
        with site.store.transaction() as tx:
            tx.connection.script(_marking("default", Changed.TASKS))
            reading = pool.submit(site.read, "changes.read")
            wait_for(lambda: reading.done() or tx.rows(blocked))
            assert not reading.done()
        assert reading.result()["cursor"]


def test_waiters_hold_no_thread_and_no_room_and_all_hear_another_process(site, waiter, connect):
    site.apply(TASKS)
    server, token = site.serve("--profile", "edge"), site.token("observer")
    wires = [waiter(site, server, token) for _ in range(20)]
    burst = [connect(server).send(request("GET", f"{P}/runs", token)) for _ in range(12)]
    assert [wire.reply()[0] for wire in burst] == [200] * 12
    assert not any(map(is_answered, wires))
    before = admissions(site)
    site.cli("disable", "job")
    assert [answer(wire)["changed"] for wire in wires] == [["tasks"]] * 20
    assert admissions(site) == before
    assert wires[0].get(f"{P}/runs", token)[0] == 200


def test_the_wait_ends_and_the_cursor_outlives_a_restart(any_site):
    site = any_site
    site.apply(TASKS)
    server, token = site.serve(), site.token()
    quiet = server.get("changes?wait=300", token).json
    ended = server.get(f"changes?after={quiet['cursor']}&wait=1", token)
    assert ended.json == quiet
    assert site.read("audit.list", limit=1)["records"][0]["requestId"] == ended.headers["X-Request-Id"]
    server.kill()
    site.switch("job", False)
    assert site.serve().get(f"changes?after={quiet['cursor']}&wait=300", token).json["changed"] == ["tasks"]


def test_a_log_that_grows_is_a_change_unless_it_is_ignored(any_site, waiter):
    site = any_site
    site.apply(TASKS)
    server, token = site.serve(), site.token("viewer")
    site.wait(site.start("talker"), "running")
    following, ignoring = waiter(site, server, token), waiter(site, server, token, "&ignore=logs")
    observing = waiter(site, server, site.token("observer"))
    site.write("say", "")
    assert answer(following)["changed"] == ["logs"]
    site.write("stop", "")
    assert answer(ignoring)["changed"] == answer(observing)["changed"] == ["runs", "tasks"]


def test_one_node_hears_of_a_change_on_another(cluster_site, connect):
    site = cluster_site
    site.apply(TASKS)
    first, second, token = site.serve(), site.serve(), site.token()
    cursor = first.get("changes", token).json["cursor"]
    wire = connect(second).send(request("GET", f"{P}/changes?after={cursor}&wait=300", token))
    wait_for(lambda: admissions(site) == 2)
    assert not is_answered(wire)
    assert first.request("PUT", "secrets/A", token, {"value": "new"}).status == 200
    assert answer(wire)["changed"] == ["secrets"]


def test_a_token_that_was_revoked_meanwhile_learns_nothing(site, waiter):
    site.apply(TASKS)
    wire = waiter(site, site.serve(), site.token(name="tab"))
    site.perform("token.revoke", name="tab")
    site.switch("job", False)
    assert wire.refusal() == (401, "authentication_required")
    assert site.read("audit.list", limit=1)["records"][0]["outcome"] == "authentication_rejected"


def test_a_stop_answers_waiters_at_once(site, waiter):
    site.apply(TASKS)
    server, token = site.serve(), site.token()
    site.wait(site.start("talker"), "running")
    wire = waiter(site, server, token)
    server.process.send_signal(signal.SIGTERM)
    answer(wire)
    assert wire.rest() == b""


def test_ending_the_waits_answers_them_and_the_api_goes_on(api, connect):
    server = HttpServer(api.site.installation, api.gate, "127.0.0.1:0", 2, 2, api.reports.append)
    server.start()
    try:
        quiet = api.get("changes").json
        wire = connect(server).send(request("GET", f"{P}/changes?after={quiet['cursor']}&wait=300", api.token))
        wait_for(lambda: admissions(api.site) == 2)
        server.end_waits()
        assert answer(wire) == quiet
        assert wire.get(f"{P}/runs", api.token)[0] == 200
    finally:
        server.join()


def test_the_token_with_the_most_waiters_gives_way_and_those_that_left_do_not_count(site, waiter):
    site.apply(TASKS)
    server, greedy = site.serve("--profile", "edge"), site.token()
    for _ in range(5):
        waiter(site, server, greedy).close()
    wires = [waiter(site, server, greedy) for _ in range(MOST_WAITERS)]
    modest = waiter(site, server, site.token())
    assert wires.pop().refusal() == (503, "too_many_waiters")
    site.switch("job", False)
    assert [answer(wire)["changed"] for wire in (modest, *wires)] == [["tasks"]] * MOST_WAITERS
