import time

from tests.support.troubles import plant


def test_the_morning_after_on_the_command_line(site):
    plant(site, int(time.time() * 1000))
    digest = site.cli("digest").stdout
    for expected in (
        "Failed (4)\n  backup (夜间备份): 3 runs, the last 7h ago; still failing\n",
        "    > ssh: Could not resolve hostname new\n    Changed since the last success: the definition (env.HOST).\n",
        "Optional step purge",
        "  fetch: lately 1 run succeeded only on a retry\n",
        "took 9.0s, and 1.0s is usual",
        "Due within 1h (2)",
    ):
        assert expected in digest
    assert "Still failing from before (2)" in site.cli("digest", "--since", "1h").stdout
    assert "index: The task is slow" in site.cli("tasks").stdout

    assert "lies in the future" in site.cli("digest", "--since", "2099-01-01", code=2).stderr

    runs = site.cli_json("runs", "--since", "9h", "--until", "1h", "--task", "backup")["runs"]
    assert [run["status"] for run in runs] == ["failed"] * 3
    lines = site.cli("logs", "--grep", "RESOLVE", "--task", "backup", "--since", "9h").stdout.splitlines()
    assert [line.split()[3] for line in lines] == [run["id"] for run in runs]
    assert lines[0].endswith("main: ssh: Could not resolve hostname new")
    assert "'soon' is not a duration" in site.cli("runs", "--since", "soon", code=2).stderr
    assert "only with --grep" in site.cli("logs", "--task", "backup", code=2).stderr


def test_show_names_the_parameters_that_a_run_was_given(site):
    site.apply("tasks.job = { run = 'true', params = { A = 'a', B = 'b' } }")
    assert "\nwith B=two words\n" in site.cli("show", site.start("job", B="two\nwords")).stdout
