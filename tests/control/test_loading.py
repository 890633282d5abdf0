"""Nobody but the owner chooses how the programs of a step with no sandbox load."""

import pytest

from qinglong.control import attempts, secrets
from qinglong.model.masks import masks_in_outputs
from qinglong.model.states import SUCCEEDED


def claim_of(stepper, keys):
    stepper.site.apply(f'[tasks.t]\nrun = "x"\noverlap = "allow"\n{keys}')
    stepper.site.start("t")
    return stepper.claim()


def test_patterns_pass_over_alert_urls_and_loader_variables(stepper):
    site = stepper.site
    for name in ("JD_A", "JD_B", "JD_PHONE", "OTHER", "LD_PRELOAD", "PATH"):
        site.secret(name, "value")
    site.apply('[tasks.loud]\nrun = "x"\nnotify = ["JD_PHONE"]')
    assert list(claim_of(stepper, 'secrets = ["JD_*", "LD_*", "NONE_*"]').variables) == ["JD_A", "JD_B"]
    assert list(claim_of(stepper, 'secrets = ["*", "PATH"]').variables) == ["JD_A", "JD_B", "OTHER", "PATH"]


@pytest.mark.parametrize(
    "keys",
    ['secrets = ["PYTHONPATH"]', 'env.LD_PRELOAD = { secret = "PYTHONPATH" }', 'for_each = { secret = "PYTHONPATH" }'],
)
def test_a_named_secret_loads_programs_only_as_the_owner_set_it(stepper, keys):
    site = stepper.site
    site.secret("PYTHONPATH", "/owner")
    assert claim_of(stepper, keys).fault is None
    with site.store.transaction() as tx:
        secrets.SecretEditor(tx, site.keys, "default", "PYTHONPATH", by_owner=False).set_whole("/admin")
    assert claim_of(stepper, keys).fault.code == "unsafe_variable"
    assert claim_of(stepper, f"{keys}\nsandbox = true\nworkdir = '@project'").fault is None
    site.perform("secret.undo", name="PYTHONPATH")
    assert claim_of(stepper, keys).fault is None


def test_an_admin_token_is_not_the_owner(api):
    api.site.secret("A", "x")
    for role, by_owner in (("admin", 0), ("owner", 1)):
        api.put("secrets/A", {"value": role}, token=api.site.token(role))
        assert api.site.store.rows("SELECT by_owner FROM secrets") == [(by_owner,)]


@pytest.mark.parametrize(("sandbox", "code"), [("true", "unsafe_variable"), ("false", None)])
@pytest.mark.parametrize("way", ["output", "fan-out", "secret", "parameter"])
def test_a_sandboxed_step_cannot_choose_for_the_next(stepper, sandbox, code, way):
    site = stepper.site
    action = {"secret": 'run = "x", secrets = ["BASH_ENV"]', "parameter": 'task = "called"'}.get(way, 'run = "x"')
    first = {"fan-out": ', for_each = ["a"]', "secret": ', writes = ["BASH_ENV"]'}.get(way, "")
    site.apply(f"""
        tasks.called = {{ run = "x", params.BASH_ENV = "" }}
        tasks.t.steps.first = {{ run = "x", workdir = "work", sandbox = {sandbox}{first} }}
        tasks.t.steps.next = {{ {action}, needs = ["first"] }}
    """)
    site.start("t")
    claim = stepper.claim()
    given = {"written_secrets": b"BASH_ENV=/x"} if way == "secret" else {"outputs": {"BASH_ENV": "/x"}}
    site.change(attempts.finish, site.keys, attempts.Result(claim.place, claim.number, SUCCEEDED, **given), 0)
    claim = stepper.claim()
    assert (claim.fault and claim.fault.code, claim.variables.get("BASH_ENV")) == (code, None if code else "/x")


def test_a_line_in_a_secret_does_not_become_a_loader_variable_through_an_output(stepper):
    site = stepper.site
    site.secret("WORD", "hello\nPATH=.")
    site.apply("""
        tasks.t.steps.first = { run = "x", secrets = ["WORD"] }
        tasks.t.steps.next = { run = "x", needs = ["first"] }
    """)
    site.start("t")
    claim, outputs = stepper.claim(), {"SAID": "hello", "PATH": "."}
    result = attempts.Result(claim.place, claim.number, SUCCEEDED, outputs, masks_in_outputs(outputs, claim.masks))
    site.change(attempts.finish, site.keys, result, 0)
    assert stepper.claim().fault.code == "unsafe_variable"


@pytest.mark.parametrize(("output", "code"), [("SCRIPT", "unsafe_variable"), ("COUNT", None)])
def test_a_sandboxed_step_cannot_replace_what_the_next_one_sets_itself(stepper, output, code):
    stepper.site.apply("""
        tasks.t.steps.first = { run = "x", workdir = "@project", sandbox = true }
        tasks.t.steps.next = { run = "$SCRIPT", env.SCRIPT = "/opt/mine", needs = ["first"] }
    """)
    stepper.site.start("t")
    stepper.finish(stepper.claim(), outputs={output: "/tmp/theirs"})
    fault = stepper.claim().fault
    assert (fault and fault.code) == code
