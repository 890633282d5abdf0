"""Falcon's router, once for each section of the API, to save memory.

Falcon turns all the routes of a router into one Python function. Compiling it takes about 20 KiB a route for a moment,
and malloc keeps those pages afterwards. Small functions, compiled one after another, all use the same few pages.
"""

from collections import defaultdict
from typing import Any

from falcon import Request
from falcon.routing import CompiledRouter

from qinglong.operations.operation import PROJECT

_SECTION_SEGMENT = len(PROJECT.split("/"))


def _section(path: str) -> str:
    """The word after the project, such as "runs". Shorter paths share the section ""."""
    segments = path.split("/")
    return segments[_SECTION_SEGMENT] if len(segments) > _SECTION_SEGMENT else ""


class SectionRouter:
    def __init__(self) -> None:
        self._routers: dict[str, CompiledRouter] = defaultdict(CompiledRouter)

    def add_route(self, uri_template: str, resource: object, **options: Any) -> None:
        if "{" in (section := _section(uri_template)):
            raise ValueError(f"{uri_template} needs a fixed word in the place of {section}.")
        self._routers[section].add_route(uri_template, resource, **options)

    def compile(self) -> None:
        """A router compiles at its first search. On a worker, that would also grow the thread's own heap."""
        for router in self._routers.values():
            router.find("/")

    def find(self, uri: str, req: Request | None = None) -> Any:
        router = self._routers.get(_section(uri))
        return router.find(uri) if router else None
