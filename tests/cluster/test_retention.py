import itertools

import pytest

from qinglong.control import attempts
from qinglong.engine import retention
from qinglong.model.states import SUCCEEDED
from qinglong.store.retention import logs, runs
from qinglong.store.writes import queue
from qinglong.store.writes.retention import usage
from tests.store import scenario


@pytest.mark.parametrize("log_bytes", [0, 100_000])
def test_nodes_that_trim_together_remove_no_more_than_one_would(cluster_site, monkeypatch, log_bytes):
    site, store = cluster_site, cluster_site.store
    monkeypatch.setattr(runs, "_RUNS_AT_ONCE", 1)
    monkeypatch.setattr(logs, "_LOGS_AT_ONCE", 1)
    site.apply('tasks.t.run = "true"')
    site.change(queue.register, scenario.OWNER)
    for _ in range(60):
        site.start("t")
        claim = scenario.claim(store, site.keys)
        site.change(attempts.finish, site.keys, attempts.Result(claim.place, claim.number, SUCCEEDED), log_bytes)
    kind, share = (1, retention.LOG_SHARE) if log_bytes else (0, retention.RUN_SHARE)
    before = usage(store)[kind]

    # The share is 80% of what there is, so each of the three finds 24% to remove.
    bouts = [retention.Retention(store, site.folder, int(before * 0.8 / share), lambda: 0).bout() for _ in range(3)]
    list(itertools.zip_longest(*bouts))
    assert 0.72 <= usage(store)[kind] / before <= 0.76
