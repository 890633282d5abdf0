"""From what a person typed to the run, task or page that they meant."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from qinglong.cli.context import Context
from qinglong.cli.output.terminal import DIM, explain, note, print_json, print_json_text, say
from qinglong.model.errors import InputError, NotFoundError, suggestion
from qinglong.model.limits import LARGEST_PAGE, STEPS
from qinglong.model.shapes import ID, Json
from qinglong.model.text import command
from qinglong.projection.pages import encode
from qinglong.store.base import Store
from qinglong.store.reads import access, owners, runs, tasks

RUN_HELP = "a run's id or the start of it, or a task's id for its latest run"


def _no_store(context: Context) -> str:
    settings = context.settings
    where, flag = ("in that database", "--database") if settings.database else (f"at {settings.data}", "--data")
    return f"There is no store {where} yet. 'qinglong apply FILE' creates one, and {flag} names another."


def store_or_note(context: Context) -> Store | None:
    """For lists, which are simply empty while there is no store."""
    context.project()
    if (store := context.existing_store()) is None:
        explain(_no_store(context))
    return store


def require_store(context: Context) -> Store:
    """For commands that name something: without a store, it cannot be there."""
    if (store := context.existing_store()) is None:
        raise NotFoundError(_no_store(context))
    return store


def note_if_unserved(store: Store) -> None:
    if not owners.servers(store):
        explain(f"No server is serving {store.location}, so no schedule fires. Start one with 'qinglong serve'.")


def is_task(context: Context, word: str, even_deleted: bool = True) -> bool:
    store = require_store(context)
    task = tasks.find(store, context.project(), word) if ID.accepts(word) else None
    return task is not None and (even_deleted or not task.deleted)


def _elsewhere(store: Store, project: str, word: str) -> str:
    """The store's owner sees every project, and may have left out the flag."""
    for other, *_ in access.projects(store) if ID.accepts(word) else ():
        if other == project:
            continue
        task = tasks.find(store, other, word)
        if (task and not task.deleted) or runs.ids_with_prefix(store, other, word)[:1] == [word]:
            return f" Project {other} has one: add --project {other}."
    return ""


def _unknown(context: Context, kind: str, word: str, listing: str) -> NotFoundError:
    store, project = require_store(context), context.project()
    hint = _elsewhere(store, project, word) or suggestion(word, tasks.ids(store, project))
    return NotFoundError(f"There is no {kind} {word[:130]!r}.{hint or f' {listing} lists them.'}")


def find_task(context: Context, word: str, even_deleted: bool = False) -> str:
    if not is_task(context, word, even_deleted):
        raise _unknown(context, "task", word, "'qinglong tasks'")
    return word


def find_run(context: Context, word: str) -> str:
    """A task's id stands for its latest run. Otherwise the word is a run's id, or the start of only one."""
    store, project = require_store(context), context.project()
    if is_task(context, word):
        task = tasks.find(store, project, word)
        if run := task and runs.latest(store, project, word, task):
            return run.id
        raise NotFoundError(f"Task {word} has not run yet. '{command(f'why {word}', project)}' says why.")
    found = runs.ids_with_prefix(store, project, word.lower()) if ID.accepts(word) else []
    if not found:
        raise _unknown(context, "run or task", word, "'qinglong runs'")
    if len(found) > 1 and word != found[0]:
        raise InputError(f"Several runs start with {word!r}, such as {' and '.join(found)}. Give more of the id.")
    return found[0]


def step_positions(context: Context, run_id: str) -> dict[str, int]:
    """Each step's place in the order in which its task declares them."""
    store = require_store(context)
    rows = runs.graph_page(store, runs.require(store, context.project(), run_id).seq, "", STEPS)
    return {key: position for _, key, position, _ in rows}


def find_step(context: Context, run_id: str, word: str) -> str:
    if word in (keys := list(step_positions(context, run_id))):
        return word
    hint = suggestion(word, keys) or f" Its steps are: {', '.join(keys[:12])}{' and more' * (len(keys) > 12)}."
    raise NotFoundError(f"Run {run_id} has no step {word[:130]!r}.{hint}")


class Listing:
    """A route's items, `most` or all of them, read a page at a time so that a long list is never held whole."""

    def __init__(self, context: Context, operation: str, field: str, most: int | None = None, **args: Any) -> None:
        self._context, self._operation, self._field, self._most, self._args = context, operation, field, most, args
        #: The last page's other fields.
        self.rest: Json = {"hasMore": False}
        self.count = 0

    def _pages(self) -> Iterator[list[Json]]:
        while store_or_note(self._context):
            limit = LARGEST_PAGE if self._most is None else min(LARGEST_PAGE, self._most - self.count)
            self.rest = self._context.read(self._operation, limit=limit, **self._args)
            items = self.rest.pop(self._field)
            self.count += len(items)
            yield items
            if not self.rest["hasMore"] or self.count == self._most:
                return
            for name, value in self.rest["next"].items():
                self._args["after_" + "".join(f"_{char.lower()}" if char.isupper() else char for char in name)] = value

    def __iter__(self) -> Iterator[Json]:
        return chain.from_iterable(self._pages())

    def print_json(self) -> None:
        """As one page of the route's own form, and only once all of it has been read."""
        pieces = ["," * bool(number) + encode(items)[1:-1] for number, items in enumerate(filter(None, self._pages()))]
        print_json_text([f'{{"{self._field}":[', *pieces, "]," + encode(self.rest)[1:]])

    def note_ends(self, when_empty: str) -> None:
        """After a table: that it was empty, or is not all there is."""
        if self.rest["hasMore"]:
            note(f"There are more {self._field}: raise --limit to see them.", DIM)
        elif not self.count and self._context.existing_store():
            note(when_empty, DIM)


def answer(context: Context, body: Json, sentence: str) -> int:
    """A change's reply: the route's body for a program, or a sentence for a person."""
    if context.args.json:
        print_json(body)
    else:
        say(sentence)
    return 0
