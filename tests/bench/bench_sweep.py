"""Routes, tools and commands on a small store and on a large one, to find what grows faster than its input."""

import json
from functools import partial
from itertools import count

from qinglong.model.script_path import key_of
from tests.bench.pages_data import fill
from tests.bench.report import figure, heading, median_ms, scratch_site
from tests.http.wire import Wire, request
from tests.mcp.host import host_of

_AUDIT = """INSERT INTO audit
    (project_id, request_id, operation_id, subject, outcome, reasons, occurred_at_ms, is_change)
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
    SELECT 'default', n, 'run.list', 'token:a', 'allowed', 'role_admin', n, n % 7 = 0 FROM numbers"""
SCRIPT = f"scripts/{key_of('s1.js')}"
READS = f"""
    history?since=24h&names=true runs/{{wide}}/events runs/{{wide}}/attempts runs/{{loud}}/excerpt
    runs/{{loud}}/diagnosis logs/search?text=nowhere overview?search=nowhere overview?state=failing digest
    tasks/accounts/trend tasks/workflow/diagnosis tasks/workflow/text changes secrets secrets/CK/items
    secrets/CK/results scripts {SCRIPT} alerts audit audit?task_id=accounts packages subscriptions
""".split()
#: Each body is made from a number that no earlier call has had.
CHANGES = {
    "PUT tasks/new/definition": lambda n: {"run": f"echo {n}"},
    "PUT tasks/task-1/enabled": lambda n: {"enabled": bool(n % 2)},
    "PUT secrets/S1": lambda n: {"value": f"value-{n}"},
    "PUT secrets/CK": lambda n: {"item": 3, "value": f"value-{n}"},
    "PUT secrets/CK/items/2/label": lambda n: {"label": f"label-{n}"},
    f"PUT {SCRIPT}": lambda n: {"text": str(n)},
}
TOOLS = {
    "digest": {},
    "overview": {"search": "nowhere"},
    "run.history": {"taskId": "task-0", "status": "failed"},
    "run.diagnose": {"taskId": "loud"},
    "log.search": {"text": "nowhere"},
}
COMMANDS = (
    "why loud", "show {wide}", "logs {wide}", "logs {loud}", "export", "audit --task accounts", "secret list",
    "secret items CK", "script list", "alerts list", "subscriptions", "disable task-3 task-4", "doctor",
    "backup backup.tar.gz",
)  # fmt: skip


def furnish(site, size):
    """`size` accounts and secrets, with ten times as many tasks and scripts. Returns the ids of two runs."""
    fill(site, 10 * size - 10, 300 * size, size + 8)
    site.secret("CK", "&".join(f"pt_key={number:040};pt_pin=user{number};" for number in range(size)))
    for number in range(size - 1):
        site.secret(f"S{number}", "v" * 50)
    site.apply(f"""
        tasks.accounts = {{ run = "echo hello", for_each = {{ secret = "CK" }} }}
        tasks.loud.run = "seq {500 * size}; exit 1"
    """)
    for number in range(10 * size):
        site.write(f"data/projects/default/scripts/s{number}.js", "console.log(1)\n")
    site.change(lambda tx: tx.execute(_AUDIT, (200 * size,)))
    return {"wide": site.execute("accounts"), "loud": site.execute("loud")}


def times_ms(size):
    with scratch_site() as site:
        server, token, numbers = site.serve(), site.token(), count()
        run_ids, wire = furnish(site, size), Wire(server.address)

        def ask(method, path, make_body=None):
            body = json.dumps(make_body(next(numbers))).encode() if make_body else b""
            status, _, reply = wire.send(request(method, f"/api/v3/projects/default/{path}", token, body)).reply()
            assert status == 200, (path, reply)

        def use(host, tool):
            assert "code" not in host.call(tool, **TOOLS[tool])

        times = {f"GET {path}": median_ms(partial(ask, "GET", path.format(**run_ids)), 5) for path in READS}
        times |= {name: median_ms(partial(ask, *name.split(), body), 5) for name, body in CHANGES.items()}
        wire.close()
        with host_of(site, token) as host:
            times |= {f"MCP {tool}": median_ms(partial(use, host, tool), 5) for tool in TOOLS}
        for command in COMMANDS:
            times[f"qinglong {command}"] = median_ms(partial(site.cli, *command.format(**run_ids).split()), 3)
        return times


def main():
    small, large = times_ms(10), times_ms(1000)
    heading("With 10,000 tasks and scripts, 1,000 accounts and secrets, and 300,000 runs, against a hundredth of each")
    for name, ms in large.items():
        figure(name, ms / small[name], "x", at_most=100, note=f"{ms:.1f} ms against {small[name]:.1f}")


if __name__ == "__main__":
    main()
