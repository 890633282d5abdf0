"""A Cluster on one machine: latency between nodes, memory, what a job costs the database, and a failover."""

import os
import time
from contextlib import ExitStack, contextmanager

from qinglong.store.writes import retention
from tests.bench.bench_jobs import TRIVIAL, first_instruction_ms, starter, until
from tests.bench.report import STAMP, bare_spawn_ms, figure, heading, rss_mib, scratch_site
from tests.cluster.failover import fail_over
from tests.cluster.nodes import Cluster
from tests.support.postgres import start_server
from tests.support.waiting import stat_fields, wait_for

JOBS, TASKS, IDLE_SECONDS = 1000, 20, 10


@contextmanager
def scratch_cluster(server):
    with scratch_site(server.new_database()) as site:
        yield Cluster(site)


def cpu_ms(pids, with_ended_children=False):
    fields = map(stat_fields, pids)
    ticks = sum(sum(map(int, each[11 : 15 if with_ended_children else 13])) for each in fields)
    return ticks * 1000 / os.sysconf("SC_CLK_TCK")


def database_use(server):
    """Transactions that wrote, bytes of WAL, and milliseconds of CPU, so far."""
    ((writes, wal),) = server.sql("SELECT txid_snapshot_xmax(txid_current_snapshot()), pg_current_wal_lsn() - '0/0'")
    while True:
        try:
            return writes, int(wal), cpu_ms(server.pids(), with_ended_children=True)
        except (FileNotFoundError, ProcessLookupError):
            continue


def latency(server):
    heading("Start request on one node to the job's first instruction on another")
    with scratch_cluster(server) as cluster:
        site = cluster.site
        os.mkfifo(site.root / "stamps")
        site.apply(f'[tasks.t]\nrun = "{STAMP} > stamps"\noverlap = "allow"')
        start = starter(site, cluster.start("front", flags=["--no-worker"], lease=30))
        cluster.start("worker", flags=["--headless"], lease=30)
        ours, bare = first_instruction_ms(site, lambda: start("t"), 100), bare_spawn_ms()
    figure("bare spawn", bare, "ms")
    figure("qinglong", ours, "ms")
    figure("qinglong / bare spawn", ours / bare, "x", at_most=15)


def idle(server):
    heading(f"Three nodes, idle for {IDLE_SECONDS} s")
    with scratch_cluster(server) as cluster:
        full, headless = cluster.start("a", "b", lease=30), cluster.start("c", flags=["--headless"], lease=30)
        cluster.site.apply(f'tasks.t.run = "{TRIVIAL}"')
        cluster.site.wait(starter(cluster.site, full)("t"))
        before = database_use(server)
        time.sleep(IDLE_SECONDS)
        writes = database_use(server)[0] - before[0]
        figure("RSS of a node, after one request and one job", rss_mib(full.pid), "MiB", at_most=50)
        figure("RSS of a headless node", rss_mib(headless.pid), "MiB", at_most=50)
        figure("writing transactions a second, each node", writes / 3 / IDLE_SECONDS)


def cost(server, count):
    heading(f"{JOBS:,} one-line jobs of {TASKS} tasks, started over HTTP, on {count} node(s)")
    with scratch_cluster(server) as cluster:
        site = cluster.site
        site.apply("\n".join(f'tasks.t{n} = {{ run = "echo done", overlap = "allow" }}' for n in range(TASKS)))
        cluster.start(*"abcdefgh"[:count], lease=30)
        starters = [starter(site, node) for node in cluster.nodes.values()]
        pids = [node.pid for node in cluster.nodes.values()]
        before, nodes_before, began = database_use(server), cpu_ms(pids), time.perf_counter()
        for number in range(JOBS):
            starters[number % count](f"t{number % TASKS}")
        until(lambda: not site.store.rows("SELECT 1 FROM runs WHERE finished_at_ms IS NULL LIMIT 1"))
        seconds, nodes_cpu = time.perf_counter() - began, cpu_ms(pids) - nodes_before
        writes, wal, cpu = ((now - then) / JOBS for now, then in zip(database_use(server), before, strict=True))
        assert len(site.runs(status="succeeded")) == JOBS
        tables = "SELECT sum(pg_total_relation_size(name)) FROM unnest('{runs,steps,events,attempts}'::text[]) AS name"
        room = site.store.rows(tables)[0][0] / retention.usage(site.store)[0]
        for node in cluster.nodes.values():
            node.stop()
        name = site.database.rpartition("/")[2]
        site.store.close()
        # A session reports its counts as it ends.
        wait_for(lambda: not server.sql(f"SELECT 1 FROM pg_stat_activity WHERE datname = '{name}'"))
        ((transactions,),) = server.sql(f"SELECT xact_commit FROM pg_stat_database WHERE datname = '{name}'")
    figure("jobs a second, with everything on this machine", JOBS / seconds)
    figure("transactions a job that write", writes)
    figure("transactions a job, single reads included", transactions / JOBS)
    figure("WAL a job", wal / 1024, "KiB")
    figure("database CPU a job", cpu, "ms", note=f"{1000 / cpu:.0f} jobs a second for each core")
    figure("nodes' CPU a job", nodes_cpu / JOBS, "ms")
    figure("room that runs take / room counted for them", room, "x")


def failover(server):
    heading("Kill the primary under load, and promote its synchronous standby")
    with ExitStack() as stack:
        standby = server.start_standby()
        stack.callback(standby.stop)
        found = fail_over(server, standby, lambda database: stack.enter_context(scratch_site(database)))
    refusals = [each.answered - each.asked for each in found.exchanges if each.reply.status == 503]
    last_refusal = max(each.answered for each in found.exchanges if each.reply.status == 503)
    back = min(each.answered for each in found.exchanges if each.reply.status == 202 and each.asked > last_refusal)
    figure("slowest 503", max(refusals) * 1000, "ms", note=f"of {len(refusals)}")
    figure("from the order to promote until every request succeeds", back - found.promoting_at, "s", at_most=5)


def main() -> None:
    server = start_server(durable=True)
    try:
        heading(f"PostgreSQL {server.sql('SHOW server_version')[0][0]}, fsync on, over loopback")
        latency(server)
        idle(server)
        for count in (1, 3, 6):
            cost(server, count)
        failover(server)
    finally:
        server.stop()


if __name__ == "__main__":
    main()
