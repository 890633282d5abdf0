import json
from pathlib import Path

import pytest

from qinglong.store.reads import tasks
from tests.support.upstream import Upstream, serving


class Follower:
    """A site with a server, and a subscription named tea."""

    def __init__(self, site):
        self.site, self.upstream = site, Upstream(site.root / "forge" / "someone" / "tea")

    def _wait(self, reply, code):
        """Returns the sync's log. `code` is the result code that it must fail with."""
        if not self.site.servers:
            self.site.serve("--headless")
        self.run_id = self.site.wait(reply["runId"])["id"]
        log = self.site.log(self.run_id)
        (attempt,) = self.site.attempts(self.run_id)
        assert attempt.get("resultCode") == code, log
        return log

    def subscribe(self, files=None, code=None, **body):
        if files:
            self.upstream.commit(files)
        body = {"name": "tea", "url": str(self.upstream.path)} | body
        return self._wait(self.site.perform("subscription.put", body), code)

    def sync(self, files=None, code=None, **body):
        if files:
            self.upstream.commit(files)
        return self._wait(self.site.perform("subscription.sync", body, subscription="tea"), code)

    def output(self, task_id):
        run_id = self.site.execute(task_id)
        assert self.site.run(run_id)["status"] == "succeeded", self.site.log(run_id)
        return self.site.log(run_id)

    def get(self, name="tea"):
        return self.site.read("subscription.get", subscription=name)["subscription"]

    @property
    def tree(self):
        return Path(self.get()["folder"])

    def ids(self):
        return sorted(set(tasks.ids(self.site.store, "default")) - {"tea"})

    def definition(self, task_id):
        return tasks.current_definition(self.site.store, "default", task_id)[1]

    def is_enabled(self, task_id):
        return bool(tasks.require(self.site.store, "default", task_id).enabled)

    def edit(self, task_id, **keys):
        self.site.perform("task.definition.put", self.definition(task_id) | keys, taskId=task_id)

    def versions(self):
        return sorted(path.name for path in self.site.data.glob("projects/default/subscriptions/tea/*-*"))

    def state(self):
        """All that a failed sync must leave as it was."""
        files = {str(path): path.read_bytes() for path in self.tree.rglob("*") if path.is_file()}
        return self.get().get("commit"), self.versions(), files, json.dumps([*map(self.definition, self.ids())])


@pytest.fixture
def tea(site):
    return Follower(site)


@pytest.fixture
def cluster_tea(cluster_site):
    return Follower(cluster_site)


@pytest.fixture
def forge(site):
    with serving(site.root / "forge") as server:
        yield server
