import pytest

from qinglong.process.sandbox.refusal import View, explain

VIEW = View(
    workdir="/work",
    readable=["/home/me/.pyenv"],
    usable=["/work"],
    store=["/data"],
    may_grant=lambda path, is_writable: not is_writable or path not in ("/", "/usr", "/usr/lib"),
    has_other_user=True,
    hides_files=False,
    has_network=True,
    closed_ports=[],
)


def test_pyenvs_failed_rehash_gets_advice_that_can_be_followed():
    output = (
        "mktemp: failed to create file via template '/home/me/.pyenv/shims/tmp.XXXXXXXXXX': Permission denied\n"
        "pyenv: cannot rehash: /home/me/.pyenv/shims isn't writable\n"
    )
    assert "python3 -mpip" in explain(output, VIEW)


def test_a_refused_connection_that_names_no_port_may_be_to_the_database():
    output = "    sock.connect(sa)\nPermissionError: [Errno 13] Permission denied\n"
    assert "database" in explain(output, VIEW._replace(closed_ports=[5432]))
    assert "database" not in explain(output, VIEW)
    output = 'psql: error: connection to server at "db", port 5432 failed: Permission denied'
    assert "Cluster's database" in explain(output, VIEW._replace(closed_ports=[5432]))


@pytest.mark.parametrize(
    ("output", "ending"),
    [
        ("ls: cannot open directory '/usr': Permission denied", 'allow that with sandbox = { read = ["/usr"] }.'),
        ("mkdir: cannot create directory '/srv/a': Permission denied", 'with sandbox = { write = ["/srv"] }.'),
        ("mkdir: cannot create directory '/ql': Permission denied", 'with sandbox = { write = ["/ql"] }.'),
        ("touch: cannot touch '/usr/lib': Permission denied", "No sandbox can allow that."),
        ("cat: /srv/create-user: Permission denied", 'or writing with write = ["/srv"].'),
        ("cat: /srv/a: Permission denied", 'read = ["/srv/a"] }, or writing with write = ["/srv"].'),
    ],
)
def test_advice_names_only_grants_that_could_work(output, ending):
    assert explain(output, VIEW).endswith(ending)


@pytest.mark.parametrize(
    ("output", "is_the_network"),
    [
        ("curl: (6) Could not resolve host: a.test", True),
        ("wget: unable to resolve host address 'a.test'", True),
        ("ping: a.test: Temporary failure in name resolution", True),
        ("Error: Cannot find module './missing.js'\n    at Module._resolveFilename (loader:1207:15)", False),
    ],
)
def test_only_a_networks_failure_is_blamed_on_the_lack_of_one(output, is_the_network):
    assert bool(explain(output, VIEW._replace(has_network=False))) == is_the_network


def test_a_servers_own_refusal_is_not_blamed_on_the_sandbox():
    assert explain("upstream connection reset: permission denied for user", VIEW) is None


def test_multiprocessing_is_told_about_shared_memory_unless_it_has_that():
    output = "    sl = self._semlock = _multiprocessing.SemLock(\nPermissionError: [Errno 13] Permission denied\n"
    assert 'write = ["/dev/shm"]' in explain(output, VIEW)
    assert explain(output, VIEW._replace(usable=["/dev/shm"])) is None
