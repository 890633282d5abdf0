"""Cluster: what may stand between us and PostgreSQL."""

import os
import shutil
import subprocess
from contextlib import closing

import pytest

from qinglong.model.errors import StoreError
from qinglong.store.postgres.store import PostgresStore
from tests.support.postgres import pgbouncer, start_server


@pytest.mark.parametrize("settings", ["transaction", "statement", "transaction\nserver_round_robin = 1"])
def test_a_pooler_that_shares_sessions_is_refused_by_name(make_site, postgres, settings):
    direct = make_site(postgres.new_database())
    direct.apply("tasks.t.run = 'true'")
    with pgbouncer(postgres, direct.database, f"pool_mode = {settings}") as pooled:
        site = make_site(pooled.url)
        # Two idle sessions, so that there is a choice between them.
        with pooled.connect() as one, pooled.connect() as two:
            one.pgconn.send_query(b"SELECT pg_sleep(0.1)")
            two.execute("SELECT pg_sleep(0.1)")
            while one.pgconn.get_result():
                pass
        for words in (["serve", "--headless"], ["tasks"], ["doctor"]):
            said = site.cli(*words, code=1)
            assert "PgBouncer" in said.stdout + said.stderr
            assert "pool_mode = session" in said.stdout + said.stderr
        with pooled.connect() as other_client:
            assert other_client.execute("SHOW enable_seqscan").fetchall() == [("on",)]


def test_a_pooler_in_session_mode_works(make_site, postgres):
    with pgbouncer(postgres, postgres.new_database(), "pool_mode = session") as pooled:
        site = make_site(pooled.url)
        site.apply("tasks.t.run = 'echo hello'")
        assert site.log(site.execute("t")) == "hello\n"
        site.close()


def test_verify_full_trusts_the_systems_authorities_and_no_others(tmp_path, monkeypatch):
    def certificate(name):
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*command, "-keyout", f"{name}.key", "-out", f"{name}.crt"], cwd=tmp_path, check=True)
        return str(tmp_path / f"{name}.crt")

    own, other = certificate("server"), certificate("other")
    server = start_server()
    try:
        for name in ("server.crt", "server.key"):
            os.chown(shutil.copy(tmp_path / name, server.data), os.stat(server.data).st_uid, -1)
        server.kill()
        server.configure("ssl = on\n")
        server.start()
        url = server.new_database()
        monkeypatch.setenv("HOME", str(tmp_path))
        # OpenSSL's way to say where the system keeps its authorities.
        monkeypatch.setenv("SSL_CERT_FILE", own)
        for query in ("sslmode=verify-full", "sslrootcert=system"):
            with closing(PostgresStore(f"{url}?{query}", "create")) as store:
                assert store.rows("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [(True,)]
        for query in ("sslmode=verify-ca", f"sslmode=verify-full&sslrootcert={other}"):
            with pytest.raises(StoreError, match="certificate"):
                PostgresStore(f"{url}?{query}")
        monkeypatch.setenv("SSL_CERT_FILE", other)
        with pytest.raises(StoreError, match="certificate verify failed"):
            PostgresStore(f"{url}?sslmode=verify-full")
    finally:
        server.stop()
