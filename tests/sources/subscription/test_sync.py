"""What a sync does to tasks and files."""

import fcntl
import json
import os
import random
import signal
import time
from pathlib import Path

import pytest

from qinglong.control import subscriptions
from qinglong.store.subscription_folders import SubscriptionFolders, lock_folder
from tests.support.disk import Disk
from tests.support.packages import make_npm_package, make_wheel, use_local_packages
from tests.support.receiver import receiving
from tests.support.upstream import Upstream, script
from tests.support.waiting import is_running, wait_for


def test_the_commands_with_no_server(tea):
    site, url = tea.site, tea.upstream.path
    commit = tea.upstream.commit({"a.sh": script("Tea Club", 'echo "[$TEA_COOKIE]" $(basename "$PWD")'), "lib.sh": ""})
    preview = site.cli("subscribe", url, "--dry-run").stdout
    assert all(text in preview for text in ("tea.a", "0 8 * * *", "Tea Club", "not granted: TEA_COOKIE"))
    assert not site.data.exists()

    assert (
        "qinglong subscribe tea --secrets +TEA_COOKIE" in site.cli("subscribe", f'ql repo {url} "" "" "" "" sh').stdout
    )
    hint = site.cli("secret", "set", "TEA_COOKIE", input="a-long-cookie")
    assert "qinglong subscribe tea --secrets +TEA_COOKIE" in hint.stdout
    assert site.cli("run", "tea.a").stdout == "[] someone_tea\n"
    site.cli("subscribe", "tea", "--secrets", "+TEA_COOKIE")
    assert site.cli("run", "tea.a").stdout == "[***] someone_tea\n"
    assert commit[:7] in site.cli("show", "tea.a").stdout
    assert "no news" in site.cli("sync", "tea").stdout
    assert commit[:12] in site.cli("subscriptions").stdout

    assert "1 task" in site.cli("unsubscribe", "tea").stdout
    assert tea.ids() == [] and site.cli_json("subscriptions")["subscriptions"] == []
    assert [path for path in site.data.rglob("*") if "tea" in str(path.relative_to(site.data))] == []


def test_a_job_owns_its_files_after_a_restore(tea):
    site, backup = tea.site, tea.site.root / "backup.tar.gz"
    tea.upstream.commit({"a.sh": script("Tea", "chmod +x helper.txt"), "helper.txt": ""})
    site.cli("subscribe", tea.upstream.path)
    site.cli("backup", backup)
    site.cli("restore", "--replace", backup)
    site.cli("run", "tea.a")


def test_which_scripts_become_tasks(tea):
    declared, plain = script("Tea"), "echo\n"
    files = dict.fromkeys(("a.sh", "x/a.sh", "x/only.sh", "签到.sh", "old/b.sh", "lib/c.sh", ".ci/d.sh"), declared)
    files |= {"helper.sh": plain, "named.sh": "# new Env('Named')", "bad.sh": script("Bad", cron="0 25 * * *")}
    log = tea.subscribe(
        files | {"sendNotify.js": "new Env('x')", "a.js": "// cron: 1 1 * * *"}, exclude="^old", helpers="lib/"
    )
    chinese, *others = tea.ids()
    assert tea.definition(chinese)["run"] == ["bash", "签到.sh"]
    assert others == ["tea.a-js", "tea.a-sh", "tea.bad", "tea.named", "tea.only", "tea.x.a"]
    assert "bad.sh gets no schedule. Schedule '0 25 * * *'" in log
    assert not any("schedule" in tea.definition(task_id) for task_id in ("tea.bad", "tea.named"))
    only = tea.definition("tea.only")
    assert (only["timeout"], only["sandbox"], only["workdir"]) == ("1h", True, "@subscription/tea/x")
    assert tea.is_enabled("tea.only") and (tea.tree / "old/b.sh").exists()

    tea.subscribe(include="helper")
    assert tea.ids() == ["tea.helper"] and "schedule" not in tea.definition("tea.helper")


def test_the_users_changes_survive_and_the_rest_follows(tea):
    names = ("deleted", "disabled", "edited", "plain", "removed", "renamed", "moved", "away")
    tea.subscribe({f"{name}.sh": script(name) for name in names})
    tea.site.delete("tea.deleted")
    tea.site.switch("tea.disabled", False)
    for task_id in ("tea.edited", "tea.moved", "tea.away"):
        tea.edit(task_id, schedule="5 5 * * *")

    update = {f"{name}.sh": script(f"new {name}", cron="0 9 * * *") for name in (*names[:4], "added")}
    update |= dict.fromkeys(("removed.sh", "renamed.sh", "moved.sh", "away.sh"))
    log = tea.sync(update | {"other.sh": script("renamed"), "there.sh": script("moved")})
    assert tea.ids() == [f"tea.{name}" for name in ("added", "away", "disabled", "edited", "moved", "other", "plain")]
    assert [task_id for task_id in tea.ids() if not tea.is_enabled(task_id)] == ["tea.away", "tea.disabled"]
    assert [tea.definition("tea.edited")[key] for key in ("name", "schedule")] == ["new edited", "5 5 * * *"]
    assert [tea.definition("tea.moved")[key] for key in ("run", "schedule")] == [["bash", "there.sh"], "5 5 * * *"]
    assert tea.definition("tea.plain")["schedule"] == tea.definition("tea.disabled")["schedule"] == "0 9 * * *"
    told = {tuple(line.split()[:2]) for line in log.splitlines()}
    assert {
        ("added", "tea.added"),
        ("changed", "tea.plain"),
        ("removed", "tea.removed"),
        ("changed", "plain.sh"),
    } <= told

    log = tea.sync({"away.sh": script("away"), "deleted.sh": None, "again.sh": script("new deleted", cron="0 9 * * *")})
    assert "Tasks: 1 kept, 7 unchanged." in log
    assert tea.is_enabled("tea.away") and not {"tea.deleted", "tea.again"} & set(tea.ids())


def test_a_running_job_keeps_its_version_and_loses_nothing_that_it_writes(tea):
    job = """touch job.lock; echo early > early; until [ -e go ]; do sleep 0.02; done
        cat "$PWD/part"; rm job.lock; mkdir cache; echo late > cache/late; echo more >> early"""
    tea.subscribe(
        {"a.sh": script("A", job), "b.sh": script("B", "cat part early cache/late; ls *.lock; true"), "part": "old\n"}
    )
    old_tree, run_id = tea.tree, tea.site.start("tea.a")
    wait_for((old_tree / "early").exists)
    tea.sync({"part": "new\n"})
    assert len(tea.versions()) == 2

    (old_tree / "go").touch()
    tea.site.wait(run_id)
    assert tea.site.log(run_id) == "old\n"
    assert tea.output("tea.b").startswith("new\nearly\nmore\nlate\nls: cannot access")
    assert len(tea.versions()) == 1


def test_going_back_to_a_version_that_a_job_still_holds_loses_no_file(tea):
    first = tea.upstream.commit({"a.sh": script("A", "echo old > renewed; until [ -e go ]; do sleep 0.02; done")})
    tea.subscribe()
    old_tree, run_id = tea.tree, tea.site.start("tea.a")
    wait_for((old_tree / "renewed").exists)
    tea.sync({"b.sh": script("B", "echo token > token; rm renewed; echo new > renewed")})
    tea.output("tea.b")
    tea.sync({"part": ""})
    tea.sync(to=first)
    (old_tree / "go").touch()
    tea.site.wait(run_id)
    assert [(tea.tree / name).read_text() for name in ("renewed", "token")] == ["new\n", "token\n"]


def test_an_edit_is_kept_and_named_until_the_user_gives_it_up(tea):
    tea.subscribe({"a.sh": script("A", "echo 1"), "same.txt": "1", "gone.txt": "1", "lost.txt": "1"})
    (tea.tree / "a.sh").write_text("echo mine")
    (tea.tree / "same.txt").write_text("mine")
    (tea.tree / "clash").write_text("token")
    log = tea.sync({"a.sh": script("A", "echo 2"), "gone.txt": None, "clash/file": ""})
    assert "Kept your edit of a.sh" in log and "Kept same.txt" in log and "Moved clash" in log
    assert tea.output("tea.a") == "mine\n" and not (tea.tree / "gone.txt").exists()
    assert (tea.tree.parents[2] / "displaced/clash").read_text() == "token"
    assert "Kept your edit of a.sh" in tea.sync({"new.txt": ""})

    (tea.tree / "a.sh.upstream").rename(tea.tree / "a.sh")
    (tea.tree / "same.txt").unlink()
    assert "Restored same.txt" in tea.sync()
    assert "Kept" not in tea.sync({"a.sh": script("A", "echo 3")})
    assert tea.output("tea.a") == "3\n" and not (tea.tree / "a.sh.upstream").exists()


def test_an_edit_that_a_rename_leaves_behind_is_named_so(tea):
    tea.subscribe({"a.sh": script("A")})
    (tea.tree / "a.sh").write_text("echo mine")
    assert "edit of a.sh, but upstream has removed or renamed" in tea.sync({"a.sh": None, "b.sh": script("A")})
    assert (tea.tree / "a.sh").read_text() == "echo mine"


def test_a_pin_outlasts_scheduled_syncs_and_a_force_push_is_followed(tea):
    first = tea.upstream.commit({"a.sh": script("A", "echo 1")})
    tea.subscribe({"a.sh": script("A", "echo 2")})
    (tea.tree / "token").write_text("kept")
    tea.sync(to=first[:8])
    assert "is pinned" in tea.output("tea") and tea.output("tea.a") == "1\n"
    assert "has no commit" in tea.sync(to="0" * 40, code="fetch_failed")
    assert (tea.get()["commit"], tea.get()["pinned"]) == (first, True)

    tea.upstream.git("reset", "--hard", first)
    rewritten = tea.upstream.commit({"a.sh": script("A", "echo 3")}, "--amend")
    tea.sync()
    run_id = tea.site.execute("tea.a")
    assert (tea.site.log(run_id), tea.site.attempts(run_id)[0]["commit"]) == ("3\n", rewritten)
    assert not tea.get()["pinned"] and (tea.tree / "token").read_text() == "kept"


def test_a_failed_sync_changes_nothing_and_why_has_the_cause(tea):
    tea.subscribe({"a.sh": script("A")})
    before = tea.state()
    tea.upstream.commit({"a.sh": script("B"), "package.json": "{"})
    assert "package.json is not JSON" in tea.sync(code="install_failed")
    assert "ts-node is not installed" in tea.subscribe(
        {"package.json": None, "b.ts": "// cron: 1 1 * * *"}, extensions=["sh", "ts"], code="command_not_found"
    )
    tea.upstream.path.rename(tea.site.root / "gone")
    tea.sync(code="fetch_failed")
    assert "does not appear to be a git repository" in " ".join(tea.site.cli("why", "tea").stdout.split())
    assert tea.state() == before and tea.get()["failing"]


def test_a_scheduled_sync_is_retried(tea):
    tea.subscribe({"a.sh": script("A")})
    tea.upstream.path.rename(tea.site.root / "gone")
    tea.edit("tea", schedule="* * * * * *", retries=1, retry_delay="0s")
    run = wait_for(lambda: next((run for run in tea.site.runs() if run["status"] == "failed"), None))
    assert [attempt["resultCode"] for attempt in tea.site.attempts(run["id"])] == ["fetch_failed"] * 2


def sync_process(site):
    children = Path(f"/proc/{site.servers[0].pid}/task/{site.servers[0].pid}/children").read_text().split()
    return int(children[0]) if children else None


def test_a_kill_at_any_moment_leaves_one_whole_version(tea):
    def version(number):
        files = {f"part{part}": f"{number}\n" for part in range(40)}
        return files | {"a.sh": script(f"v{number}", "cat part* | sort -u; cat token"), f"only{number}.sh": script("x")}

    tea.subscribe(version(0))
    (tea.tree / "token").write_text("kept\n")
    began, rng = time.monotonic(), random.Random(1)
    tea.sync(version(1))
    seconds = time.monotonic() - began
    for number in range(2, 8):
        tea.upstream.commit(version(number))
        run_id = tea.site.perform("subscription.sync", subscription="tea")["runId"]
        pid = wait_for(lambda: sync_process(tea.site))
        # The first half goes on starting Python.
        time.sleep(seconds * rng.uniform(0.4, 0.9))
        if is_running(pid):
            os.killpg(pid, signal.SIGKILL)
        tea.site.wait(run_id)
        stored = tea.definition("tea.a")["name"][1:]
        assert tea.output("tea.a").split() == [stored, "kept"]
        assert f"tea.only{stored}" in tea.ids() and f"tea.only{int(stored) + 1}" not in tea.ids()
    tea.sync()
    assert tea.output("tea.a").split() == ["7", "kept"] and len(tea.versions()) == 1
    assert not list(tea.site.data.glob("subscriptions/*/*/staging"))


def test_a_kill_just_after_the_commit_is_mended_with_no_network(tea):
    tea.subscribe({"a.sh": script("A", "echo 1")})
    folders = SubscriptionFolders(tea.site.folder, "default", "tea", sandbox=True)
    old, old_tree = folders.current(), tea.tree
    held = lock_folder(folders.record(old), fcntl.LOCK_SH)
    tea.sync({"a.sh": script("A", "echo 2; cat token")})
    os.close(held)
    os.unlink(folders.current_link)
    os.symlink(old, folders.current_link)
    (old_tree / "token").write_text("kept")
    tea.upstream.path.rename(tea.site.root / "gone")
    tea.sync(code="fetch_failed")
    assert tea.output("tea.a") == "2\nkept" and len(tea.versions()) == 1


def test_a_new_subscription_gets_nothing_of_an_earlier_one_of_its_name(tea):
    body = "cat token ~/token 2>/dev/null; echo x | tee token > ~/token; chmod 500 ~ ."
    tea.subscribe({"a.sh": script("A", body)})
    assert (tea.output("tea.a"), tea.output("tea.a")) == ("", "x\nx\n")
    # As on another node, where nothing was removed.
    tea.site.change(subscriptions.remove, "default", "tea", by_owner=True)
    tea.subscribe()
    assert tea.output("tea.a") == ""


def test_a_node_script_finds_its_package_and_notifies(tea):
    use_local_packages(tea.site, tea.site.root / "packages")
    make_npm_package(tea.upstream.path, "leaf", "1.0.0")
    source = """// cron: 1 1 * * *
        import leaf from "leaf"; import { createRequire } from "module";
        await createRequire(import.meta.url)("./sendNotify").sendNotify("签到", leaf);"""
    with receiving() as receiver:
        tea.site.perform("alert.add", {"url": receiver.url}, name="PHONE")
        tea.subscribe({"daily/a.mjs": source, "package.json": '{"dependencies": {"leaf": "file:leaf-1.0.0.tgz"}}'})
        tea.output("tea.a")
        assert receiver.events(2) == ["test", "message"]
        assert all(text in str(receiver.received[1]) for text in ("签到", "1.0.0"))


def test_a_full_disk_keeps_the_last_good_version(tea):
    disk = Disk(tea.site, "-t tmpfs -o size=8m")
    try:
        tea.upstream.commit({"a.sh": script("A", "echo 1")})
        disk.cli("subscribe", tea.upstream.path)
        free = disk.free_bytes()
        for big in (random.Random(1).randbytes(9_000_000), bytes(9_000_000)):
            tea.upstream.commit({"a.sh": script("A", "echo 2"), "big": big})
            assert "The disk is full" in disk.cli("sync", "tea", code=1)
            assert disk.free_bytes() > free - 500_000
        assert disk.cli("run", "tea.a").startswith("1\n")
    finally:
        disk.close()


def test_two_subscriptions_keep_their_packages_files_and_accounts_apart(tea):
    site, other = tea.site, Upstream(tea.site.root / "coffee")
    for version in ("1.0", "2.0"):
        make_wheel(site.root / "packages", "leaf", version)
    use_local_packages(site, site.root / "packages")
    site.secret("TEA_COOKIE", "tea-account")
    site.secret("BANK", "bank-account")
    show = "# cron: 1 1 * * *\nimport leaf, os\nprint(leaf.VERSION, sorted({'BANK', 'TEA_COOKIE'} & set(os.environ)))"
    tea.subscribe({"a.py": show, "requirements.txt": "leaf==1.0"}, secrets=["TEA_*"])
    paths = (tea.tree / "a.py", site.keys.path, site.data / "subscriptions/default/coffee/id")
    reach = "".join(f"cat {path} >/dev/null 2>&1 && echo {path}\n" for path in paths)
    other.commit({"a.py": show, "reach.sh": script("Reach", reach + "true")})
    tea.subscribe(url=str(other.path), name="coffee", pip=["leaf==2.0"])
    assert (tea.output("tea.a"), tea.output("coffee.a")) == ("1.0 ['TEA_COOKIE']\n", "2.0 []\n")
    assert tea.output("coffee.reach") == ""

    assert "leaf" not in tea.sync({"new.txt": ""})
    before = tea.state()
    tea.sync({"requirements.txt": "leaf==3.0", "a.py": ""}, code="install_failed")
    assert tea.state() == before
    # A grant is taken back although that sync fails too.
    tea.subscribe(secrets=[], branch="none", code="fetch_failed")
    assert tea.output("tea.a") == "1.0 []\n"
    tea.subscribe(branch="", packageFiles=False)
    assert list(tea.site.data.glob("projects/default/subscriptions/tea/packages/*")) == []


def test_links_hooks_filters_and_submodules_do_nothing(tea):
    marker, outside = tea.site.root / "ran", tea.site.write("outside/file", "mine")
    config = tea.site.write("gitconfig", f'[filter "x"]\nsmudge = touch {marker}\n[core]\nhooksPath = {marker.parent}')
    tea.site.write("reference-transaction", f"#!/bin/sh\ntouch {marker}").chmod(0o755)
    tea.site.env["GIT_CONFIG_GLOBAL"] = str(config)
    links = {
        "full": outside,
        "up": Path("../.."),
        "x/top": Path(".."),
        "through": Path("x/top/.."),
        "good": Path("x/file"),
    }
    commit = tea.upstream.commit(links | {"a.sh": script("A"), "x/file": "in", ".gitattributes": "* filter=x"})
    tea.upstream.git("update-index", "--add", "--cacheinfo", f"160000,{commit},module")
    tea.upstream.git("commit", "--message=Module")
    log = tea.subscribe()
    assert all(f"Left out {name}:" in log for name in ("full", "up", "through", "module"))
    assert (tea.tree / "good").read_text() == "in" and not marker.exists()

    # What a script could leave for the next sync.
    (tea.tree / "cache").symlink_to(outside.parent)
    os.mkfifo(tea.tree / "pipe")
    (tea.tree.parents[3] / "packages").symlink_to(outside.parent)
    tea.sync({"cache/file": "theirs"})
    assert list(outside.parent.iterdir()) == [outside] and outside.read_text() == "mine"


def test_an_export_brings_the_subscription_to_another_store(tea, make_site):
    tea.subscribe({"a.sh": script("A", "echo hello"), "unwanted.sh": script("B")})
    tea.edit("tea.a", schedule="5 5 * * *")
    tea.site.perform("task.definition.delete", taskId="tea.unwanted")
    tea.site, exported = make_site(), tea.site.cli("export").stdout
    tea.site.apply(exported)
    assert "switched off" in tea.sync()
    assert tea.ids() == ["tea.a", "tea.unwanted"] and tea.definition("tea.a")["schedule"] == "5 5 * * *"
    assert tea.output("tea.a") == "hello\n"
    tea.sync({"new.sh": script("C")})
    assert [*filter(tea.is_enabled, tea.ids())] == ["tea.a", "tea.new"]


def test_with_no_sandbox_nothing_comes_over_from_the_sandboxed_folder(tea):
    outside = tea.site.write("outside", "seen")
    tea.subscribe({"a.sh": script("A", f"cat {outside} planted 2>/dev/null; true")})
    (tea.tree / "planted").write_text("planted")
    assert tea.output("tea.a") == "planted"
    assert "stay in" in tea.subscribe(sandbox=False)
    assert tea.output("tea.a") == "seen"


@pytest.mark.parametrize("what", ["files", "scripts"])
def test_past_a_limit_nothing_is_left_behind(tea, what):
    count = {"files": 20_001, "scripts": 2_001}[what]
    tea.upstream.commit({"a.sh": script("A")})
    blob = tea.upstream.git("rev-parse", "HEAD:a.sh")
    tea.upstream.git("update-index", "--index-info", input="".join(f"100644 {blob}\t{n}.sh\n" for n in range(count)))
    tea.upstream.git("commit", "--quiet", "--message=Many")
    assert f"more than {count - 1:,} {what}" in tea.subscribe(code="subscription_too_large")
    assert tea.ids() == [] and [path.name for path in tea.site.data.glob("subscriptions/default/tea/*")] == ["id"]


def test_each_node_gets_the_recorded_commit_by_itself(cluster_tea):
    tea, site = cluster_tea, cluster_tea.site

    def change_node(name):
        site.servers[-1].stop()
        site.serve("--headless", "--data", site.root / name, "--keys", site.keys.path)

    tea.subscribe({"a.sh": script("A", "echo 1")})
    tea.upstream.commit({"a.sh": script("A", "echo 2")})
    change_node("second")
    assert tea.output("tea.a").endswith("\n1\n") and tea.output("tea.a") == "1\n"

    tea.upstream.git("checkout", "--orphan", "anew")
    tea.upstream.commit({"a.sh": script("A", "echo 3")})
    tea.upstream.git("branch", "-D", "main")
    tea.upstream.git("reflog", "expire", "--expire=now", "--all")
    tea.upstream.git("gc", "--prune=now")
    change_node("third")
    (attempt,) = site.attempts(site.execute("tea.a"))
    assert attempt["resultCode"] == "not_synced" and "no longer has" in attempt["detail"], json.dumps(attempt)
    site.wait(next(run["id"] for run in site.runs() if run["taskId"] == "tea"))
    assert tea.output("tea.a") == "3\n"
