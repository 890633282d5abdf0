"""Failures that take more than a task file: a person, a crash, or a history."""

import json

from qinglong.model.states import SUCCEEDED
from tests.diagnosis.surfaces import ask
from tests.projection.play import FAILED, execute, play
from tests.support.waiting import pids_in, wait_for


def test_approval_awaited_then_rejected(any_site):
    any_site.apply("""
        [tasks.deploy]
        steps.ask.approval = "Ship to \\u001b[31mproduction?"
        steps.ship = { needs = ["ask"], run = "true" }
    """)
    server, run = any_site.serve(), any_site.start("deploy")
    waiting = ask(any_site, server, run=run)["waiting"]
    assert waiting["steps"] == [{"stepKey": "ask", "question": "Ship to production?"}]
    assert f"qinglong approve {run} ask" in waiting["message"]
    assert "production" not in str(ask(any_site, server, run=run, role="observer"))
    any_site.cli("reject", run, "ask", code=None)
    assert ask(any_site, server, run=run)["summary"].startswith(
        "Step ask was stopped: someone rejected the approval. Skipped as a result: ship."
    )


def test_attempt_lost_with_its_server(site):
    site.apply("[tasks.long]\nrun = 'echo halfway; echo $$ > pid; exec sleep 60'")
    server, run = site.serve(), site.start("long")
    pids_in(site.root / "pid")
    wait_for(lambda: site.log(run))
    assert ask(site, server, run=run)["summary"] == "The run is under way. Now running: main."
    server.kill()
    orphaned = ask(site, run=run)
    server = site.serve()
    site.wait(run)
    assert "in charge of step main has gone" in orphaned["summary"]
    diagnosis = ask(site, server, run=run)
    assert diagnosis["summary"].startswith("Step main was lost: the service or machine that ran it stopped")
    assert diagnosis["causes"][0]["logTail"]["text"].startswith("halfway\n")


def test_definition_that_broke_and_was_mended(any_site):
    def edit(command):
        any_site.apply(f"[tasks.sync]\nsteps.fetch.run = 'true'\nsteps.copy.run = '{command}'")

    server = any_site.serve()
    edit("true")
    good = any_site.execute("sync")
    edit("cp /no/such/file .")
    bad = any_site.execute("sync")
    diagnosis = ask(any_site, server, task="sync")
    assert (diagnosis["runId"], diagnosis["lastSuccess"]["runId"], diagnosis["definitionChanged"]) == (bad, good, True)
    assert diagnosis["summary"].endswith("Changed since the last success: the definition (steps.copy.run).")
    edit("echo mended")
    assert "edited since this run" in ask(any_site, server, run=bad)["summary"]
    mended = any_site.execute("sync")
    assert ask(any_site, server, run=bad)["summary"].endswith(f"The task has succeeded since, in run {mended}.")
    assert ask(any_site, server, task="sync")["summary"] == "The latest run succeeded."


def test_changed_parameter_and_secret_are_named_but_not_shown(site):
    site.apply(
        "[tasks.login]\nparams._HOST = 'good'\nsecrets = ['_KEY']\nrun = '[ ! -e jam -a $_HOST$_KEY = goodold ]'"
    )
    site.secret("_KEY", "old")
    server = site.serve()
    site.execute("login")
    site.write("jam", "")
    unchanged = ask(site, server, run=site.execute("login"))
    assert unchanged["summary"].endswith("The definition has not changed since the last success.")
    site.secret("_KEY", "newvalue")
    site.secret("UNUSED", "other")
    run = site.execute("login", _HOST="badvalue")
    diagnosis = ask(site, server, run=run)
    assert diagnosis["changes"] == {"keys": [], "params": ["_HOST"], "secrets": ["_KEY"]}
    assert "value" not in str(diagnosis)
    assert "_KEY" not in str(ask(site, server, run=run, role="observer"))


def test_secret_whose_key_is_gone(site):
    site.apply("[tasks.login]\nsecrets = ['KEY']\nrun = 'true'")
    site.secret("KEY", "sealed under the first key")
    (site.data / "keys.json").unlink()
    site.keys.add_key()
    (cause,) = ask(site, site.serve(), run=site.execute("login"))["causes"]
    assert cause["resultCode"] == "secret_unreadable" and "secret KEY" in cause["detail"]


def test_the_commit_of_a_subscription_is_no_script(site):
    site.apply("tasks.job.run = 'true'")
    for commit, outcome in (("a" * 40, SUCCEEDED), ("b" * 40, FAILED)):
        run = site.start("job")
        play(site, main=outcome)
        scripts = json.dumps({"@commit": commit, "job.js": "same"})
        execute(site, "UPDATE attempts SET scripts = ? WHERE scripts IS NULL", scripts)
    assert ask(site, run=run)["summary"].endswith("success: the subscription (from commit aaaaaaa to bbbbbbb).")
    assert site.attempts(run)[0]["commit"] == "b" * 40 and "commit bbbbbbb," in site.cli("show", run).stdout
    assert "bbbbbbb" not in str(site.read("run.diagnose", role="observer", runId=run))


def test_a_damaged_run_is_still_explained(site):
    site.apply("tasks.job.run = 'true'")
    site.execute("job")
    site.servers[0].stop()
    run = site.start("job")
    execute(site, "UPDATE runs SET inputs = 'x' WHERE id = ?", run)
    site.serve("--headless")
    site.wait(run)
    assert "the stored records of its run are damaged" in ask(site, run=run)["summary"]


def test_success_mentions_an_optional_failure(site):
    site.apply("[tasks.mostly]\nsteps.extra = { run = 'exit 3', required = false }\nsteps.work.run = 'true'")
    summary = ask(site, run=site.execute("mostly"))["summary"]
    assert summary.startswith("The run succeeded. Optional step extra failed: its command reported an error.")


def test_cancellations_say_who(site):
    site.apply("[tasks.a]\nrun = 'true'\noverlap = 'replace'")
    replaced, stopped = site.start("a"), site.start("a")
    site.cancel(stopped)
    deleted = site.start("a")
    site.cli("delete", "a")
    endings = {replaced: "a newer run replaced it", stopped: "on request", deleted: "its task was deleted"}
    for run, ending in endings.items():
        assert ending in ask(site, run=run)["summary"]
    assert site.read("task.diagnose", taskId="a")["notRunning"]["reason"] == "deleted"


def test_many_tolerated_failures_do_not_hide_the_one_that_matters(any_site):
    any_site.apply(f"""
        [tasks.probe]
        steps.ping = {{ for_each = {list("abcdefghijkl")}, run = 'false' }}
        [tasks.build]
        steps.extra = {{ task = 'probe', required = false }}
        steps.make = {{ needs = ['extra'], run = 'false' }}
    """)
    diagnosis = any_site.read("run.diagnose", runId=any_site.execute("build"))
    assert [cause["required"] for cause in diagnosis["causes"]] == [True] + [False] * 7
    assert diagnosis["summary"].startswith("Step make failed") and diagnosis["moreCauses"]


def test_the_script_and_the_variable_that_changed_are_named(any_site):
    def apply(host):
        any_site.apply(f"[tasks.sync]\nrun = 'sh same.sh && sh sync.sh'\nenv = {{ HOST = '{host}', PORT = '22' }}")

    any_site.write("same.sh", "true")
    any_site.write("sync.sh", "exit 0")
    apply("old")
    any_site.execute("sync")
    any_site.write("sync.sh", "exit 1")
    run = any_site.execute("sync")
    assert ask(any_site, run=run)["summary"].endswith("Changed since the last success: the script sync.sh.")
    observed = ask(any_site, run=run, role="observer")
    assert observed["summary"].endswith("the last success: a script.") and "sync.sh" not in str(observed)
    apply("new")
    summary = any_site.read("run.diagnose", runId=any_site.execute("sync"))["summary"]
    assert summary.endswith("the definition (env.HOST); the script sync.sh.")


def test_a_child_is_named_by_its_label_and_a_retried_run_says_so(site):
    site.apply("[tasks.check]\nfor_each = ['home', 'work']\nrun = '[ $QINGLONG_ITEM = home ]'")
    run = site.execute("check")
    assert ask(site, run=run)["summary"].startswith("Step main.2 (work) failed")
    assert "main.1 (home)" in site.cli("show", run).stdout
    assert [node.get("label") for node in site.read("run.graph", runId=run)["steps"]] == [None, "home", "work"]
    for operation in ("run.graph", "run.diagnose", "run.steps.list"):
        assert "work" not in str(site.read(operation, role="observer", runId=run))
    retry = site.retry(run)
    assert ask(site, run=run)["summary"].endswith(f"It has been retried, as run {retry}.")
    assert f"run {run}" in site.cli("why", retry).stdout
