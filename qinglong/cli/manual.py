"""The text of `qinglong help`."""

from qinglong.settings import SETTINGS, SETTINGS_FILE

# Each command's summary, then its examples. A command is the module of its name in `commands`, which has the
# functions `add_arguments` and `run`.
GROUPS: dict[str, dict[str, tuple[str, ...]]] = {
    "Define tasks": {
        "apply": ("Store task files, all or nothing", "apply tasks.toml", "apply --dry-run --prune tasks/*.toml"),
        "export": ("Print the stored tasks as a task file", "export > tasks.toml", "export backup"),
        "import": ("Bring in a crontab or a QingLong 2 panel", "import crontab -", "import qinglong2 data.tgz"),
        "enable": ("Let a task's schedule fire", "enable backup", "enable --all"),
        "disable": ("Stop a task's schedule", "disable backup"),
        "delete": ("Remove a task and keep its history", "delete backup"),
        "secret": (
            "Keep secrets, and the accounts in them",
            "secret set TOKEN < token.txt",
            "secret add COOKIES --label work",
            "secret set COOKIES --item work",
            "secret disable COOKIES 2 --for 7d",
            "secret undo COOKIES",
        ),
        "schema": ("Print the JSON Schema of a task file, for editors", "schema > qinglong.schema.json"),
        "script": (
            "List, read and change scripts",
            "script put jd/sign.py sign.py",
            "script get tea.js --subscription tea",
        ),
        "packages": (
            "Install what the project's scripts import",
            "packages add --pip requests --npm axios",
            "packages install",
        ),
        "next": ("Show when a schedule fires", "next '30 3 * * MON-FRI' --timezone Asia/Shanghai"),
    },
    "Subscribe to scripts": {
        "subscribe": (
            "Follow a repository, and make its scripts tasks",
            "subscribe https://example.com/scripts.git --dry-run",
            "subscribe 'ql repo https://example.com/scripts.git' --secrets 'JD_*'",
            "subscribe scripts --pip +requests",
        ),
        "subscriptions": (
            "List subscriptions, or show what one last brought",
            "subscriptions",
            "subscriptions scripts",
        ),
        "sync": ("Update a subscription now, or pin it to a commit", "sync scripts", "sync scripts --to 3fa9c01"),
        "unsubscribe": ("Remove a subscription with its tasks and files", "unsubscribe scripts"),
    },
    "Run them": {
        "serve": ("Run the scheduler, the executor and the API", "serve --apply tasks.toml", "serve --headless"),
        "drain": ("Stop the server once its running jobs have finished", "drain", "drain node-2 --detach"),
        "run": ("Start a task and follow its output", "run backup -p TARGET=/mnt/usb", "run backup --detach"),
        "retry": ("Repeat the steps of a run that did not succeed", "retry backup", "retry 3fa9 --detach"),
        "cancel": ("End a run and all its processes", "cancel backup", "cancel 3fa9"),
        "approve": ("Let a step that waits for approval succeed", "approve deploy confirm"),
        "reject": ("Make a step that waits for approval fail", "reject deploy confirm"),
    },
    "See what happened": {
        "digest": ("Say what failed, what is flaky or slow, and what runs next", "digest", "digest --since 7d"),
        "tasks": ("List tasks with their next firing and recent results", "tasks", "tasks --json"),
        "runs": ("List runs, newest first", "runs --task backup --status failed", "runs --since 22:00 --until 06:00"),
        "show": ("Show a run's steps and their times", "show backup", "show 3fa9"),
        "logs": ("Print a run's output", "logs backup", "logs 3fa9 upload -f", "logs --grep timeout --since 7d"),
        "why": ("Say why a run failed or waits, or a task did not run", "why backup", "why 3fa9"),
        "console": ("Print a sign-in link for the web console", "console"),
        "mcp": ("Let an agent read runs over MCP", "mcp config --logs"),
    },
    "Look after it": {
        "alerts": ("Add, test and list the places that alerts go to", "alerts add PHONE", "alerts test"),
        "token": ("Create, list and revoke API tokens", "token create --role viewer --name phone --expires 90d"),
        "keys": ("Rotate the keys behind tokens and secrets", "keys rotate"),
        "project": ("Create, list and archive projects", "project create lab", "apply lab.toml --project lab"),
        "audit": ("List who did what, newest first", "audit --limit 200"),
        "nodes": ("List the servers of this store", "nodes"),
        "backup": ("Copy the live store into one file", "backup /mnt/usb/qinglong.tar.gz"),
        "restore": ("Bring back a backup", "restore /mnt/usb/qinglong.tar.gz"),
        "doctor": ("Check the store, the host and the tasks", "doctor"),
        "health": ("Exit 0 only if a server is serving and the store is ready", "health"),
        "completion": ("Print a script that completes commands in a shell", "completion bash", "completion fish"),
        "demo": ("Run an example in a throw-away store", "demo"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}


def overview() -> str:
    lines = ["usage: qinglong COMMAND [--json] [SETTING...]"]
    width = max(map(len, COMMANDS)) + 2
    for group, names in GROUPS.items():
        lines += ["", group, *(f"  {name:<{width}}{summary(name)}" for name in names)]
    return "\n".join([*lines, "", "More: 'qinglong help COMMAND', 'qinglong help settings', 'qinglong --version'."])


def settings_help() -> str:
    lines = [
        "A setting is a flag (--max-jobs 8), before or after the command's name; or else",
        "a variable (QINGLONG_MAX_JOBS=8); or else a key (max_jobs = 8) in",
        f"{SETTINGS_FILE}, or in the file that QINGLONG_SETTINGS names.",
        "",
    ]
    for setting in SETTINGS.values():
        usage = f"{setting.flag} {setting.metavar}"
        lines.append(f"  {usage:<20}{setting.summary}")
    return "\n".join(lines)


def summary(command: str) -> str:
    return COMMANDS[command][0]


def examples(command: str) -> str:
    """What stands below a command's flags in its help."""
    lines = ["examples:", *(f"  qinglong {example}" for example in COMMANDS[command][1:])]
    return "\n".join([*lines, "", "For --data, --project and the other settings: qinglong help settings"])
