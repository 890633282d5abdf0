"""Throw-away PostgreSQL servers from the system's binaries. QINGLONG_TEST_POSTGRES names another folder of them."""

import atexit
import glob
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psycopg
import pytest

from tests.support.waiting import stat_fields, wait_for

ADMIN = "admin"
_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
shared_buffers = 32MB
max_connections = 100
dynamic_shared_memory_type = mmap
wal_keep_size = 64MB
"""
# Only the role that tests connect as by default needs no password.
_ACCESS = f"""
host all,replication {ADMIN} 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""


def start_server(durable=False):
    """`durable` is for benchmarks. A killed server loses nothing without it, as the machine stays up."""
    server = Server(_binaries())
    server.run("initdb", "-D", server.data, "-U", ADMIN, "--no-sync", "-E", "UTF8", "--locale=C", "-A", "trust")
    server.configure(_SETTINGS + ("" if durable else "fsync = off\n"))
    with open(f"{server.data}/pg_hba.conf", "w") as file:
        file.write(_ACCESS)
    server.start()
    return server


def _binaries():
    chosen, on_path = os.environ.get("QINGLONG_TEST_POSTGRES"), shutil.which("initdb")
    installed = sorted(glob.glob("/usr/lib/postgresql/*/bin") + glob.glob("/usr/pgsql-*/bin"), reverse=True)
    for folder in [chosen] if chosen else installed + ([os.path.dirname(os.path.realpath(on_path))] if on_path else []):
        if os.path.exists(f"{folder}/initdb"):
            return folder
    missing = "PostgreSQL's initdb was not found. Install the server (postgresql), or set QINGLONG_TEST_POSTGRES."
    return skip_outside_ci(missing)


def skip_outside_ci(missing):
    if os.environ.get("CI") == "true":
        pytest.fail(missing)
    pytest.skip(missing)


class Pooled(NamedTuple):
    url: str

    def connect(self):
        return psycopg.connect(self.url, autocommit=True, prepare_threshold=None)


@contextmanager
def pgbouncer(server, url, settings):
    """PgBouncer before one database of `server`."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        skip_outside_ci("pgbouncer is not installed.")
    name, port = url.rpartition("/")[2], _free_port()
    with open(configuration := f"{server.folder}/pgbouncer-{port}.ini", "w") as file:
        file.write(f"[databases]\n{name} = host=127.0.0.1 port={server.port} user={ADMIN}\n[pgbouncer]\n{settings}\n")
        file.write(f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n")
    pooled = Pooled(f"postgresql://{ADMIN}@127.0.0.1:{port}/{name}")

    def answers():
        with suppress(psycopg.OperationalError), pooled.connect():
            return True

    with subprocess.Popen([program, configuration], **server.as_user) as process:
        try:
            wait_for(answers, "pgbouncer")
            yield pooled
        finally:
            process.kill()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, binaries):
        self.binaries, self.port, self.process = binaries, None, None
        self.folder = tempfile.mkdtemp(prefix="qinglong-postgres-")
        self.data = f"{self.folder}/data"
        self._names = (f"test{number}" for number in itertools.count(1))
        self.as_user = {"cwd": self.folder}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self.folder, user.pw_uid, user.pw_gid)
            self.as_user |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        atexit.register(self.stop)

    def run(self, program, *arguments):
        done = subprocess.run([f"{self.binaries}/{program}", *arguments], capture_output=True, **self.as_user)
        assert done.returncode == 0, done.stderr.decode()

    def configure(self, settings):
        with open(f"{self.data}/postgresql.conf", "a") as file:
            file.write(settings)

    def start(self):
        """Also starts it again, on the same port."""
        first = self.port is None
        for _ in range(50):
            self.port = _free_port() if first else self.port
            with open(f"{self.folder}/log", "ab") as log:
                command = [f"{self.binaries}/postgres", "-D", self.data, "-p", str(self.port)]
                self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.as_user)
            # It exits if something took the port, or while the processes of a killed server are still there.
            while self.process.poll() is None:
                with suppress(psycopg.OperationalError):
                    if self.sql("SHOW data_directory") == [(self.data,)]:
                        return
                time.sleep(0.02)
            time.sleep(0.1)
        with open(f"{self.folder}/log") as log:
            pytest.fail(f"PostgreSQL did not start:\n{log.read()[-2000:]}")

    def url(self, database, user=ADMIN):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def sql(self, statement, database="postgres"):
        with psycopg.connect(self.url(database), autocommit=True, connect_timeout=30) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """An empty one. Where the server has ICU, its text sorts as in English and not by bytes."""
        name, english = next(self._names), ""
        able = "SELECT 1 FROM pg_collation WHERE collname = 'en-x-icu' AND current_setting('server_version_num') > '15'"
        if self.sql(able):
            english = "LOCALE_PROVIDER icu ICU_LOCALE 'en-u-ka-shifted'"
        self.sql(f"CREATE DATABASE {name} TEMPLATE template0 {english}")
        return self.url(name)

    def start_standby(self):
        """A copy of this server, for which every commit here waits from now on."""
        standby = Server(self.binaries)
        standby.run("pg_basebackup", "-d", self.url("postgres"), "-D", standby.data, "-R", "--no-sync", "-c", "fast")
        standby.start()
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
        self.sql("SELECT pg_reload_conf()")
        while not self.sql("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming'"):
            time.sleep(0.02)
        return standby

    def promote(self):
        assert self.sql("SELECT pg_promote()") == [(True,)]

    def pids(self):
        """The server's first, then those of its children."""
        children = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if int(stat_fields(pid)[1]) == self.process.pid:
                    children.append(int(pid))
        return [self.process.pid, *children]

    def signal(self, number):
        """To every process of the server, which first stops making new ones."""
        self.process.send_signal(signal.SIGSTOP)
        for pid in reversed(self.pids()):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.signal(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)
