"""Clients that keep starting runs, and remember every answer."""

import threading
import time
from typing import NamedTuple

from tests.support.server import Reply
from tests.support.waiting import wait_for


class Exchange(NamedTuple):
    node: int
    asked: float
    answered: float
    mutation_id: str
    reply: Reply


class Traffic:
    def __init__(self, nodes, token, task_id):
        self.exchanges, self._done = [], threading.Event()
        self._nodes, self._token, self._path = nodes, token, f"tasks/{task_id}/runs"
        self._threads = [threading.Thread(target=self._ask, args=(client,)) for client in range(2 * len(nodes))]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        for thread in self._threads:
            thread.join()

    def _ask(self, client):
        node = client % len(self._nodes)
        while not self._done.wait(0.02):
            asked, mutation_id = time.monotonic(), f"m{client}-{len(self.exchanges)}"
            reply = self._nodes[node].post(self._path, self._token, {"mutationId": mutation_id})
            self.exchanges.append(Exchange(node, asked, time.monotonic(), mutation_id, reply))

    def wait(self, status, count):
        """Until each node has given that answer to `count` new requests."""
        since = time.monotonic()

        def least():
            seen = [each.node for each in self.exchanges if each.asked > since and each.reply.status == status]
            return min(map(seen.count, range(len(self._nodes))))

        wait_for(lambda: least() >= count, f"{count} replies with {status}")
