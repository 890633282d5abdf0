from qinglong.process.sandbox.refusal import View, explain

VIEW = View(
    workdir="/work",
    readable=["/home/me/.pyenv"],
    usable=["/work"],
    store=["/data"],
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


def test_multiprocessing_is_told_about_shared_memory_unless_it_has_that():
    output = "    sl = self._semlock = _multiprocessing.SemLock(\nPermissionError: [Errno 13] Permission denied\n"
    assert 'write = ["/dev/shm"]' in explain(output, VIEW)
    assert explain(output, VIEW._replace(usable=["/dev/shm"])) is None
