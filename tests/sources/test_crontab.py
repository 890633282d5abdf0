import os
import pwd
import re
import subprocess

import pytest

from qinglong.model.errors import InputError
from qinglong.sources.crontab.reader import read_crontab

CRONTAB = """\
SHELL=/bin/bash
PATH = /opt/bin:/usr/bin:/bin
TOKEN="two words "
MAILTO=root
# m h dom mon dow command
*/5 * * * * cd /srv && flock -n /tmp/dns.lock python3 ./update_dns.py --quiet >/dev/null 2>&1

CRON_TZ=Asia/Shanghai
# 夜间备份
30 3 * * mon-fri /usr/local/bin/backup.sh 'a  b' "c#d" # weekdays
# 0 0 * * * /bin/retired --password hunter2
@reboot sleep 30; /opt/start
"""


def read(text, path=None, dialect=None):
    return read_crontab(text.encode() if isinstance(text, str) else text, path, dialect)


def test_entries_take_the_variables_and_comment_above_them():
    plan = read(CRONTAB)
    assert [job.stem for job in plan.tasks] == ["update_dns", "backup", "start"]
    assert [job.table.get("name") for job in plan.tasks] == [None, "夜间备份", None]
    assert [job.table.get("timezone") for job in plan.tasks] == [None, "Asia/Shanghai", "Asia/Shanghai"]
    assert plan.tasks[2].table["schedule"] == "@boot"
    assert ["keep_alive = true" in " ".join(job.differences) for job in plan.tasks] == [False, False, True]
    assert plan.tasks[1].table == {
        "name": "夜间备份",
        "schedule": "30 3 * * mon-fri",
        "timezone": "Asia/Shanghai",
        "overlap": "allow",
        "run": ["/bin/bash", "-c", "/usr/local/bin/backup.sh 'a  b' \"c#d\" # weekdays"],
        "workdir": "~",
        "env": {"SHELL": "/bin/bash", "PATH": "/opt/bin:/usr/bin:/bin"},
    }
    assert [(variable.name, variable.value) for variable in plan.tasks[1].variables] == [("TOKEN", "two words ")]
    assert [item.source for item in plan.entries if item.outcome == "not_carried"] == ["line 4: MAILTO"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CRONTAB,
        CRONTAB.replace("\n", "\r\n"),
        CRONTAB.replace("\n", "\r"),
        CRONTAB.replace("\n", " \t\n\t "),
        CRONTAB.replace("30 3 * * mon-fri ", "30\t3  *\t*\u00a0mon-fri\t"),
        CRONTAB.replace("@reboot", "@Reboot").replace("Asia/Shanghai", "'asia/shanghai'").rstrip(),
    ],
)
def test_how_the_file_was_saved_does_not_matter(saved):
    assert read(saved).tasks == read(CRONTAB).tasks


@pytest.mark.parametrize(
    ("command", "dialect", "output"),
    [
        (r"printf '\%s\n' 5\% 'a\\b'", "debian", "5%\na\\b\n"),
        (r"cat # read it%it's\%%two", "debian", "it's%\ntwo\n"),
        (r"cat; echo end%line%", "debian", "line\nend\n"),
        ("echo one%", "debian", "one\n"),
        (r"printf '%s' '5\%'", "busybox", "5\\%"),
    ],
)
def test_percent_signs(command, dialect, output):
    run = read(f"* * * * * {command}", dialect=dialect).tasks[0].table["run"]
    assert subprocess.run(["sh", "-c", run], input="", capture_output=True, text=True).stdout == output


@pytest.mark.parametrize(
    "line",
    [
        "0 0 * * * date +%F",
        r"0 0 * * * date +\%F",
        "0 0 */2 * * /bin/x",
        "0 0 * * 7 /bin/x",
        "0 0 * * * root /bin/x\n0 0 * * * /bin/y",
        "0 0 * * * someone-else /bin/x",
    ],
)
def test_asks_for_the_dialect_when_it_matters(line):
    with pytest.raises(InputError, match=r"Line 1: .*--dialect"):
        read(line)


@pytest.mark.parametrize(
    ("path", "header", "schedule", "run"),
    [
        ("/mnt/old/etc/crontab", "", "0 0 */2 * *", "echo 5%"),
        ("/mnt/old/etc/cron.d/jobs", "", "0 0 */2 * *", "echo 5%"),
        (None, "# Edit this file to introduce tasks to be run by cron.\n\n", "0 0 */2 * *", "daemon echo 5%"),
    ],
)
def test_the_source_can_settle_the_dialect(path, header, schedule, run):
    table = read(header + r"0 0 */2 * * daemon echo 5\%", path).tasks[0].table
    assert (table["schedule"], table["run"]) == (schedule, run)


def test_user_column():
    plan = read("0 0 * * *\tno-such-user\t/bin/x\n0 0 * * * /bin/y -v\n", dialect="system")
    assert plan.tasks[0].table["user"] == "no-such-user"
    assert "no such user" in plan.tasks[0].differences[0]
    assert [(item.source, item.outcome) for item in plan.entries] == [("line 2", "not_carried")]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"99 * * * * /bin/x", "bad minute"),
        (b"0 0 30 2 * /bin/x", "never fire"),
        (b"0 0 * * /bin/x?key=hunter2 -v", "five time fields"),
        (b"0 0 * * *", "then a command"),
        (b"0 0 9 * * * /bin/x", "more than five"),
        (b"0 0 9 * * MON /bin/x", "more than five"),
        (b"export TOKEN=hunter2", "neither a job"),
        (b"A-B=hunter2", "variable name"),
        (b"0 0 * * * echo \xb1\xb8", "UTF-8"),
    ],
)
def test_a_bad_line_is_reported_and_does_not_stop_the_rest(line, reason):
    plan = read(b"@daily /bin/a\n" + line + b"\n@daily /bin/b\n")
    assert [job.stem for job in plan.tasks] == ["a", "b"]
    [item] = plan.entries
    assert (item.source, item.outcome) == ("line 2", "not_carried")
    assert reason in item.notes[0]
    assert "hunter2" not in item.notes[0]


def test_jobs_below_an_unknown_zone_are_not_moved_to_another():
    plan = read("@daily /bin/a\nCRON_TZ=Mars/Olympus\n@daily /bin/b\n")
    assert [job.stem for job in plan.tasks] == ["a"]
    assert "Unknown time zone" in plan.entries[-1].notes[0]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no job"),
        pytest.param(b"@daily x\n" * 10_001, "limit of 10,000", id="many"),
        (b"no crontab for me\n", "no job"),
        (CRONTAB.encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_no_crontab_is_refused(content, words):
    with pytest.raises(InputError, match=words):
        read(content)


@pytest.mark.parametrize(
    ("command", "is_named"),
    [
        ("test -x /usr/bin/certbot && certbot -q renew", True),
        ("[ -e /on ] && backup", True),
        ("[ -e /on ] && backup || true", False),
        ("test -x /usr/sbin/anacron || run-parts /etc/cron.daily", False),
        ("cd /srv && backup", False),
    ],
)
def test_a_guard_that_now_counts_as_a_failure_is_named(command, is_named):
    [job] = read(f"0 0 * * * {command}").tasks
    assert any("test is false" in difference for difference in job.differences) == is_named


def test_what_changes_from_busybox_is_named():
    [job] = read("PATH=/bin\nTOKEN=x\n0 0 * * 7 wget http://host/#top\n", dialect="busybox").tasks
    assert (job.table["schedule"], job.table["overlap"]) == ("0 0 * * 7", "skip")
    for difference, words in zip(job.differences, ["weekday of 7", "first #", "takes TOKEN,"], strict=True):
        assert words in difference


@pytest.mark.parametrize(
    ("schedule", "backwards"),
    [("0 22-2 * * *", 1), ("0 0 * nov-Feb fri-sun", 2), ("0 2-22/2 * feb-nov sun-fri", 0), ("0 0 * * 5-7", 0)],
)
def test_a_range_that_debian_never_matched_is_named(schedule, backwards):
    [job] = read(f"{schedule} /bin/a", dialect="debian").tasks
    assert sum("runs backwards" in difference for difference in job.differences) == backwards


def test_a_user_with_no_home_has_a_folder_to_start_in():
    homeless = next(user.pw_name for user in pwd.getpwall() if not os.path.exists(user.pw_dir))
    jobs = read(f"@daily {homeless} /bin/a\n@daily root /bin/a\n", dialect="system").tasks
    assert [job.table["workdir"] for job in jobs] == ["/", "~"]


@pytest.mark.parametrize("path", ["/srv/app/etc/crontab", "/srv/app/cron.d/jobs", "/srv/app/crontabs/web"])
def test_the_path_alone_makes_no_user(path):
    table = read("0 2 * * * env QUIET=1 ./report", path).tasks[0].table
    assert (table["run"], table.get("user")) == ("env QUIET=1 ./report", None)


@pytest.mark.parametrize("path", ["/srv/app/etc/crontab", "/srv/app/etc/crontabs/root"])
def test_a_path_that_the_content_does_not_confirm_asks(path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    for line in ["0 2 * * * deploy ./report", *["0 2 * * * ./report"] * path.endswith("root")]:
        with pytest.raises(InputError, match="--dialect"):
            read(line, path)


def test_on_a_host_whose_cron_is_busybox_its_own_crontab_needs_no_flag(tmp_path, monkeypatch):
    (tmp_path / "busybox").touch(0o755)
    (tmp_path / "crond").symlink_to("busybox")
    monkeypatch.setenv("PATH", str(tmp_path))
    table = read(r"0 0 */2 * * daemon echo 5\%", "/etc/crontabs/root").tasks[0].table
    assert (table["schedule"], table["run"]) == ("0 0 2-31/2 * *", r"daemon echo 5\%")


def test_cronies_random_ranges_are_fixed_within_their_ends():
    text = "".join(f"15~45 ~ * * mon~wed /bin/job {number}\n" for number in range(200))
    fields = [task.table["schedule"].split() for task in read(text).tasks]
    minutes, hours, weekdays = ({int(each[place]) for each in fields} for place in (0, 1, 4))
    assert (min(minutes), max(minutes), max(hours), weekdays) == (15, 45, 23, {1, 2, 3})
    assert "'15~45 ~ * * mon~wed' is now" in read(text).tasks[0].differences[0]


def test_cronies_other_extensions():
    [task] = read("RANDOM_DELAY=20\n-0 1 * * * root -n /bin/job\n", dialect="system").tasks
    assert [task.table.get(key) for key in ("schedule", "run", "jitter", "env")] == [
        "0 1 * * *",
        "/bin/job",
        "20m",
        None,
    ]


def test_supercronic():
    plan = read("*/5 * * * * * * date +%s\n0 30 2 */2 * MON * /bin/b\n0 1 * * * * /bin/c\n@daily /bin/d\nLANG=C\n")
    assert [(task.table["schedule"], task.table["run"]) for task in plan.tasks] == [
        ("*/5 * * * * *", "date +%s"),
        ("30 2 1-31/2 * MON", "/bin/b"),
        ("0 1 * * *", "/bin/c"),
        ("@daily", "/bin/d"),
    ]
    assert all((task.table["overlap"], task.table["env"]) == ("skip", {"LANG": "C"}) for task in plan.tasks)
    assert "--pass-env" in plan.advice[0]


def test_an_anacrontab():
    plan = read(
        "START_HOURS_RANGE=3-22\n1\t5\tcron.daily\tnice run-parts --report /etc/cron.daily\n"
        "7 70 week date \\\n+%F\n@monthly 15 month /bin/m\n3 0 odd /bin/o\n"
    )
    assert [(task.stem, task.table["schedule"], task.table["missed"]) for task in plan.tasks] == [
        ("cron-daily", "5 3 * * *", "once"),
        ("week", "10 4 * * 0", "once"),
        ("month", "15 3 1 * *", "once"),
    ]
    assert plan.tasks[1].table["run"] == "date +%F"
    assert (plan.entries[-1].source, plan.entries[-1].notes[0][:18]) == ("line 6", "anacron's period 3")


def test_an_anacron_line_with_a_nickname_is_not_taken_for_a_command():
    assert read("@monthly 15 month /bin/m").tasks[0].table["run"] == "/bin/m"
    assert "anacrontab" in read("0 0 * * * /bin/a\n@monthly 15 month /bin/m").entries[0].notes[0]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("0 0 0 1 1 * 2030 /bin/x", "limits the years"),
        ("0 0 15W * * /bin/x", "nearest working day"),
        ("0~59/10 * * * * /bin/x", "random ranges"),
        ("45~15 * * * * /bin/x", "runs backwards"),
        ("@every 5m /bin/x", "@every"),
        ("1 5 daily /bin/x", "anacrontab"),
    ],
)
def test_what_has_no_schedule_here_is_refused_by_name(line, words):
    [entry] = read(f"0 0 * * * /bin/a\n{line}").entries
    assert words in entry.notes[0]


@pytest.mark.parametrize(
    ("text", "stem"),
    [
        ("@daily if [ -x /opt/rotate ]; then /opt/rotate; fi", "rotate"),
        ("@daily for d in a b; do nice -n 19 /opt/prune $d; done", "prune"),
        ("@daily test -x /a || { cd / && run-parts /etc/x; }", "run-parts"),
        ("@daily timeout 5m sudo -u www php /srv/cron.php 2>&1", "cron"),
        ("@daily bash -c 'cd /srv; ./sync.sh'", "sync"),
        ("@daily >/var/log/x echo 'a; b'", "echo"),
        ("# Clears the cache, which\n# takes a second or two\n@daily /opt/clear", "clear"),
        ("# ------\n# Nightly backup\n@daily /opt/run", "nightly-backup"),
    ],
)
def test_ids(text, stem):
    assert read(text, dialect="debian").tasks[0].stem == stem


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ('curl "$URL" ${TOKEN} $SET $PASSED', ["URL", "TOKEN"]),
        ("sh -c 'echo $INNER'", ["INNER"]),
        ('''echo "it's $QUOTED"''', ["QUOTED"]),
        ("echo $HOME $LOGNAME $RANDOM $1 ${A:-x} \\$B # $C", []),
        ("d=$(date); for f in *; do awk '{print $NF}' $f $d; done | while read -r a b; do echo $b; done", []),
    ],
)
def test_variables_that_nothing_sets_are_named(command, names):
    [task] = read_crontab(f"SET=1\n@daily {command}".encode(), None, "debian", ["PASSED"]).tasks
    assert re.findall(r"--pass-env (\w+)", " ".join(task.differences)) == names


def test_a_proxy_that_jobs_will_not_get_is_named(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://user:hunter2@proxy.invalid")
    [advice] = read("@daily /bin/a").advice
    assert "--pass-env https_proxy" in advice
    assert "hunter2" not in advice


@pytest.mark.parametrize(("shell", "stdin"), [("/bin/sh", ""), ("/bin/bash", ""), ("/bin/sh", "%yes")])
def test_a_no_break_space_is_refused_however_the_command_is_run(shell, stdin):
    text = f"SHELL={shell}\n0 1 * * * rm\u00a0-f hunter2{stdin}\n0 2 * * * echo 'a\u00a0b'{stdin}\n"
    plan = read(text, dialect="debian")
    assert [task.source for task in plan.tasks] == ["line 3"]
    assert "no-break or zero-width space at character 3" in str(plan.entries) and "hunter2" not in str(plan.entries)
