"""Put one question to the terminal, an agent's tool and HTTP, once each."""

from tests.mcp.host import host_of


def ask(site, server=None, *, run=None, task=None, role="viewer"):
    """The diagnosis, once it is seen that every surface gives it. With no server there is no HTTP to ask."""
    token = site.token(role)
    with host_of(site, token) as host:
        diagnosis = host.call("run.diagnose", **({"runId": run} if run else {"taskId": task}))
    assert diagnosis.pop("found")
    if server:
        route = server.get(f"runs/{run}/diagnosis" if run else f"tasks/{task}/diagnosis", token).json
        assert _lasting(route) == _lasting(diagnosis)
    if role != "observer":
        assert squeezed(diagnosis["summary"]) in squeezed(site.cli("why", run or task, code=None).stdout)
    return diagnosis


def _lasting(diagnosis):
    """A task's overview moves on with each firing."""
    return {name: value for name, value in diagnosis.items() if name != "task"}


def squeezed(text):
    """A terminal may wrap a line anywhere."""
    return "".join(text.split())
