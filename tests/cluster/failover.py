"""Kill a primary under load, and promote its synchronous standby. The test and the benchmark both do this."""

import time
from typing import NamedTuple

from tests.cluster.nodes import GATED, Cluster
from tests.cluster.traffic import Traffic
from tests.support.waiting import pids_in


class Failover(NamedTuple):
    cluster: Cluster
    token: str
    long_run: str
    exchanges: list
    promoting_at: float
    readiness: list


def fail_over(primary, standby, make_site):
    database = primary.new_database().replace(f":{primary.port}/", f":{primary.port},127.0.0.1:{standby.port}/")
    cluster = Cluster(site := make_site(database))
    site.apply(f"[tasks.quick]\noverlap = 'allow'\nrun = 'echo $QINGLONG_RUN_ID >> ran'\n[tasks.long]\nrun = '{GATED}'")
    cluster.start("a", "b", lease=30)
    nodes, token, long_run = list(cluster.nodes.values()), site.token(), site.start("long")
    pids_in(site.root / "started")
    with Traffic(nodes, token, "quick") as traffic:
        traffic.wait(202, 30)
        primary.kill()
        traffic.wait(503, 20)
        readiness = [node.get("/readyz").status for node in nodes]
        promoting_at = time.monotonic()
        standby.promote()
        traffic.wait(202, 20)
        readiness += [node.get("/readyz").status for node in nodes]
    (site.root / "go").touch()
    return Failover(cluster, token, long_run, traffic.exchanges, promoting_at, readiness)
