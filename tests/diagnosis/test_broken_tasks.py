"""Each broken task is applied and run from the command line, and then asked about once on each surface."""

import json
import re

import pytest

from qinglong.model import reasons
from tests.diagnosis.surfaces import squeezed
from tests.mcp.host import host_of
from tests.support.broken_tasks import BROKEN, write_broken_tasks
from tests.support.site import ROOT, Site


class Scene:
    def __init__(self, site):
        self.site, self.server = site, site.serve("--apply", write_broken_tasks(site.root))
        self.tokens = {role: site.token(role) for role in ("observer", "viewer")}
        self.hosts = {role: host_of(site, token) for role, token in self.tokens.items()}

    def ask(self, role, run):
        diagnosis = self.hosts[role].call("run.diagnose", runId=run)
        assert diagnosis == {"found": True, **self.server.get(f"runs/{run}/diagnosis", self.tokens[role]).json}
        return diagnosis


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("broken"))
    try:
        scene = Scene(site)
        with scene.hosts["observer"], scene.hosts["viewer"]:
            yield scene
    finally:
        site.close()


@pytest.mark.parametrize("name", BROKEN)
def test_viewer_learns_the_true_cause_and_observer_only_its_class(scene, name):
    broken = BROKEN[name]
    scene.site.cli("run", name, code=1)
    run = scene.site.runs(task_id=name)[0]["id"]
    full, bare = scene.ask("viewer", run), scene.ask("observer", run)
    for diagnosis in (full, bare):
        cause = diagnosis["causes"][0]
        assert (cause["stepKey"], cause["resultCode"]) == (broken.step, broken.code)
        assert diagnosis["summary"].startswith(f"Step {broken.step} ")
    assert broken.particulars in full["summary"] + full["causes"][0]["logTail"]["text"]
    assert squeezed(broken.particulars) in squeezed(scene.site.cli("why", name, code=None).stdout)

    assert reasons.CAUSES[broken.code] in bare["summary"]
    assert broken.particulars not in json.dumps(bare)
    assert not re.search("Exit code|SIG|printed", bare["summary"])
    harmless = {"stepKey", "status", "required", "resultCode", "attemptCount", "explanation", "advice"}
    assert all(cause.keys() <= harmless for cause in bare["causes"])


def test_cause_is_told_apart_from_its_consequences(scene):
    diagnosis = scene.ask("observer", scene.site.execute("fan-out"))
    assert [cause["stepKey"] for cause in diagnosis["causes"]] == ["pack.2"]
    assert diagnosis["skipped"] == [{"stepKey": key, "because": "pack"} for key in ("upload", "report")]
    assert diagnosis["summary"] == (
        "Step pack.2 failed: its command reported an error. Skipped as a result: upload and report. "
        "The task has never succeeded."
    )


def test_failures_that_the_run_tolerates_come_last(scene):
    run = scene.site.execute("red-herring")
    causes = [(cause["stepKey"], cause["required"]) for cause in scene.ask("viewer", run)["causes"]]
    assert causes[:2] == [("build", True), ("tidy", True)]
    assert sorted(causes[2:]) == [("extra.main", False), ("warm", False)]
    assert scene.hosts["viewer"].call("run.log.excerpt", runId=run)["stepKey"] == "build"


def test_every_result_code_is_in_the_manual():
    manual = (ROOT / "docs/diagnosis.md").read_text()
    assert [code for code in reasons.CAUSES if f"`{code}`" not in manual] == []
