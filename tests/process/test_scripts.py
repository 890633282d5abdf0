import json

import pytest

from qinglong.process.scripts import inspect_scripts, named_scripts


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("python3 -u job.py --to out.txt > log.sh", ["job.py"]),
        ("cd /srv && cd app && A=1 exec ./run; /usr/bin/node index", ["/srv/app/./run", "/srv/app/index"]),
        ('timeout 60 bash "$HOME/a.sh" | tee x', ["~/a.sh"]),
        (["/opt/tool", "b.js"], ["/opt/tool", "b.js"]),
        ("; ".join(f"sh {n}.sh" for n in range(1000)), ["0.sh", "1.sh", "2.sh", "3.sh"]),
        (["/bin/bash", "-c", "cd /srv && ./backup --all > /dev/null"], ["/srv/./backup"]),
        ("flock -w 10 /run/lock/x nice -n 19 /opt/backup /etc/hosts", ["/opt/backup"]),
        ("timeout 2h env A=1 python3 report", ["report"]),
        ("if [ -x /opt/rotate ]; then /opt/rotate; fi", ["/opt/rotate"]),
        ("echo hello", []),
    ],
)
def test_the_scripts_that_a_command_names(command, names):
    assert [script.name for script in named_scripts(command)] == names


@pytest.mark.parametrize("size", [10, 5_000_000])
def test_a_digest_changes_with_the_content(tmp_path, size):
    def digests():
        return inspect_scripts(named_scripts("python3 a.py; sh gone.sh"), str(tmp_path), "/", lambda _: None).digests

    (tmp_path / "a.py").write_bytes(b"a" * size)
    first = digests()
    assert (list(first), digests()) == (["a.py"], first)
    (tmp_path / "a.py").write_bytes(b"a" * (size - 1) + b"b")
    assert digests() != first


def test_an_attempt_records_the_script_as_it_was_at_its_start(site):
    site.write("a.sh", "echo '# more' >> a.sh\n")
    site.apply('[tasks.t]\nrun = "sh a.sh"')
    before = inspect_scripts(named_scripts("sh a.sh"), str(site.root), "/", lambda _: None).digests
    site.execute("t")
    assert json.loads(site.store.rows("SELECT scripts FROM attempts")[0][0]) == before
