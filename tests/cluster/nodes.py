"""Nodes that share nothing but the database and the key file, as on separate machines."""

from qinglong.store.reads import owners
from tests.support.waiting import wait_for

LEASE_SECONDS = 4
# Adds its pid to `started`, then runs until a file named `go` exists.
GATED = (
    'echo "attempt $QINGLONG_ATTEMPT"; echo $$ >> started; '
    'until [ -e go ]; do sleep 0.05; done; echo "end of $QINGLONG_ATTEMPT"'
)


class Cluster:
    def __init__(self, site):
        self.site, self.nodes = site, {}

    def start(self, *names, flags=(), lease=LEASE_SECONDS):
        """All at once. Returns the last."""
        site = self.site
        assert site.store
        for name in names:
            own = ["--node-name", name, "--data", site.root / name, "--keys", site.keys.path, "--lease", f"{lease}s"]
            self.nodes[name] = site.serve(*own, *flags, wait=False)
        for name in names:
            wait_for(lambda node=self.nodes[name]: " ready\n" in node.log, self.logs)
        return self.nodes[names[-1]]

    def logs(self):
        return "".join(f"\n{name}:\n{node.log}" for name, node in self.nodes.items())

    def registered(self):
        return sorted(owner.name for owner in owners.registered(self.site.store))

    def history(self, run_id):
        return [(attempt["node"], attempt["status"]) for attempt in self.site.attempts(run_id)]
