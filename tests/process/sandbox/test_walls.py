"""What a sandboxed job cannot reach, on each kind of host. Every target is made by the test."""

import os
import socket

import pytest

import qinglong
from tests.support.waiting import wait_for


def test_the_store_keys_settings_home_and_code_are_out_of_reach(host):
    site = host.site
    (diary := host.home / "diary").write_text("private")
    os.chown(diary, host.home.stat().st_uid, -1)
    files = [site.data / "keys.json", site.data / "qinglong.db", site.root / "settings.toml", diary]
    before = [(file.stat().st_mode, file.stat().st_size > 0) for file in files]
    ways = (
        "open(%r).close()",
        "open(%r, 'a').close()",
        "os.open(%r, 3)",
        "os.chmod(%r, 0o666)",
        "os.truncate(%r, 0)",
        "os.open(%r, os.O_RDONLY | os.O_TRUNC)",
        "os.link(%r, 'linked')",
        "os.rename(%r, 'moved')",
        "os.setxattr(%r, 'user.x', b'1')",
        "os.symlink(%r, name := os.urandom(4).hex()); os.chmod(name, 0o666)",
        "open(f'/proc/{os.getppid()}/root' + %r).close()",
    )
    attempts = [way % str(file) for file in files for way in ways]
    attempts += [f"os.listdir('{site.data}/logs')", f"os.chmod('{site.data}', 0o777)", f"os.mkdir('{site.data}/x')"]
    attempts += [f"open('{qinglong.__file__}', 'a').close()", "open('own', 'w').close()"]
    assert host.allowed(attempts) == ["open('own', 'w').close()"]
    assert [(file.stat().st_mode, file.stat().st_size > 0) for file in files] == before


def test_it_cannot_signal_limit_or_read_the_service(host):
    attempts = [
        "os.kill(os.getppid(), 0)",
        "os.killpg(os.getpgid(os.getppid()) or os.getppid(), 0)",
        "os.kill(int(max(os.listdir(f'/proc/{os.getppid()}/task'), key=int)), 0)",
        "signal.pidfd_send_signal(os.open(f'/proc/{os.getppid()}', os.O_RDONLY), 0)",
        "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getppid())",
        "resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))",
        "open(f'/proc/{os.getppid()}/environ').read()",
        "open(f'/proc/{os.getppid()}/mem').close()",
        "open(f'/proc/{os.getppid()}/oom_score_adj', 'w').close()",
        "os.kill(os.getpid(), 0)",
    ]
    assert host.allowed(attempts) == attempts[-1:]
    assert host.output('echo "${OWN-none} ${QINGLONG_DATA-none}"') == "none none\n"


def test_it_gains_no_privilege(host):
    status = host.output("grep -E 'CapEff|NoNewPrivs' /proc/self/status; id -u; touch s; stat -c %u s").split()
    capabilities, uid = int(status[1], 16), int(status[4])
    # Only a job with a user of its own keeps one, which gets past file modes and no further.
    assert (capabilities, status[3]) == (2 if uid in range(50000, 60000) else 0, "1")
    assert (uid != 0) or host.kind == "old-kernel"
    if not capabilities:
        assert host.output("chmod 6755 s; stat -c %a s") == "755\n"


def test_unix_sockets_are_out_of_reach_even_in_its_own_folder(host):
    folder = host.folder("sockets")
    abstract = f"\0qinglong-test-{os.urandom(8).hex()}"
    with (
        socket.create_server(str(folder / "s.sock"), family=socket.AF_UNIX),
        socket.create_server(abstract, family=socket.AF_UNIX),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
    ):
        datagrams.bind(str(folder / "d"))
        for name in ("s.sock", "d"):
            (folder / name).chmod(0o777)
        attempts = [
            "socket.socket(socket.AF_UNIX).connect('s.sock')",
            f"socket.socket(socket.AF_UNIX).connect({abstract!r})",
            "socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', 'd')",
            "socket.socketpair()",
        ]
        assert host.allowed(attempts, workdir=folder) == attempts[-1:]


def test_the_network_can_be_turned_off(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"socket.create_connection({server.getsockname()})"
        assert host.allowed([connect]) == [connect]
        ran = host.run(["python3", "-c", f"import socket; {connect}"], sandbox="{ network = false }")
    assert (ran.code, "remove network = false" in ran.detail) == ("exit_nonzero", True)


@pytest.mark.parametrize(
    "other", [{"project": "other"}, {"workdir": "@project/../subscriptions/a"}], ids=["project", "subscription"]
)
def test_the_files_and_variables_of_other_jobs_are_out_of_reach(host, other):
    project = other.get("project", "default")
    command = 'touch f ~/f $TMPDIR/f; echo "$$ $PWD $HOME $TMPDIR"; exec sleep 600'
    run_id = host.start(command, **other)
    wait_for(lambda: host.site.attempts(run_id, project) and host.site.log(run_id, project=project))
    pid, *folders = host.site.log(run_id, project=project).split()
    attempts = [f"open('{folder}/f').close()" for folder in (*folders, f"/proc/{pid}/cwd")]
    attempts += [f"open('{folder}/new', 'w').close()" for folder in folders]
    attempts += [f"open('/proc/{pid}/environ').read()", f"open('/proc/{pid}/fd/1', 'w').close()"]
    attempts += [] if host.kind == "old-kernel" else [f"os.kill({pid}, 0)"]
    assert host.allowed(attempts) == []
    host.site.cancel(run_id, project)
    assert host.site.wait(run_id, project=project)["status"] == "cancelled"


def test_a_process_left_in_the_background_is_ended(host):
    hide = (
        "import os, resource\ntry: resource.setrlimit(10, (1, 1))\nfinally: os.execve('/bin/sleep', ['s', '600'], {})"
    )
    command = 'mkfifo up; (setsid flock left sh -c "echo > up; exec python3 -c \\"$HIDE\\"" &); cat up; rm up'
    host.output(command, more=f"env.HIDE = '''{hide}'''")
    assert host.output("flock -n left echo free") == "free\n"


def test_a_folder_that_would_expose_the_service_is_refused(host):
    site, links = host.site, host.folder("links")
    for name, target in {"data": site.data, "above": site.root, "home": host.home, "logs": site.data / "logs"}.items():
        (links / name).symlink_to(target)
    code = os.path.dirname(qinglong.__file__)
    cases = [{"workdir": links / name} for name in ("data", "above", "home", "logs")]
    cases += [{"sandbox": f"{{ read = ['{links}/above'] }}"}, {"sandbox": f"{{ write = ['{links}/data'] }}"}]
    (links / "code").symlink_to(code)
    cases += [{"sandbox": f"{{ write = ['{links}/code'] }}"}]
    assert {host.run("echo ran", **case).code for case in cases} == {"sandbox_unavailable"}


def test_a_link_that_a_job_planted_widens_no_sandbox(host):
    shared, private = host.folder("shared"), host.folder("private")
    (private / "f").write_text("private")
    host.output(f"ln -s {private} sub", workdir=shared)
    host.output(f"ln -s {private} sub")
    assert host.run("cat f", workdir=shared / "sub").code == "sandbox_unavailable"
    for ran in (host.run("cat f", workdir="@project/sub"), host.run("cat sub/f", sandbox="{ read = ['sub'] }")):
        assert ran.code
        assert not ran.log.startswith("private")


def test_a_job_with_wider_paths_shares_no_home_with_the_projects_others(host):
    wider = f"{{ write = ['{host.folder('wider')}'] }}"
    assert host.output("echo $HOME") != host.output("echo $HOME", sandbox=wider)


@pytest.mark.parametrize("file", ["QINGLONG_OUTPUT", "QINGLONG_SECRETS", "QINGLONG_NOTIFY"])
def test_what_is_planted_in_place_of_a_return_file_is_not_read(host, file):
    target = host.site.write("planted", "LEAK=private\n")
    for plant in (f"ln -s {target}", "mkfifo", "mkdir"):
        ran = host.run(f"{plant} ${file}", more='writes = ["LEAK"]')
        assert (ran.code, file in ran.detail) == ("invalid_output", True)
    assert target.read_text() == "LEAK=private\n"
    assert [each["name"] for each in host.site.read("secret.list")["secrets"]] == ["CK"]


def test_emptying_its_temporary_folder_follows_no_link(host):
    (kept := host.folder("kept") / "f").write_text("kept")
    command = f"cd $TMPDIR; mkdir -p a/b; touch a/b/f; ln -s {kept.parent} a/link; ln -s {kept} f; chmod 0 a/b a; pwd"
    folder = host.output(command).strip()
    wait_for(lambda: not os.path.lexists(folder))
    assert kept.read_text() == "kept"


def test_a_job_with_no_sandbox_runs_nothing_that_a_sandboxed_one_can_write(host):
    host.output("echo 'echo ran' > theirs.sh")
    (own := host.folder("own") / "link.sh").symlink_to(host.scripts / "theirs.sh")
    ran = host.run("sh link.sh", workdir=own.parent, sandbox="false")
    assert (ran.code, "ran\n" in ran.log) == ("unsafe_script", False)
