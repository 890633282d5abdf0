"""What a step is given: its variables, its fan-out items, and the values that must not reach its log."""

import re
from collections.abc import Iterable, Iterator
from typing import Protocol

from qinglong.model.errors import InputError
from qinglong.model.limits import GATHERED_OUTPUT_BYTES, OUTPUT_BYTES, STEPS
from qinglong.model.run import Step
from qinglong.model.shapes import VARIABLE, Json
from qinglong.model.states import StepFault
from qinglong.model.text import command
from qinglong.model.variables import RESERVED, check_size, pick_items

SHORTEST_MASK = 8


class Sources(Protocol):
    project: str

    def secret(self, name: str) -> str | None: ...

    def secret_names(self) -> list[str]: ...

    def outputs(self, step_key: str) -> tuple[dict[str, str], list[str]]:
        """A step's own outputs, and the secret values inside them."""

    def note_items(self, fan_out: Step, items: list[str]) -> None: ...

    def item_has_moved(self, fan_out: Step, position: int, item: str) -> bool: ...


class Environment:
    """Resolves one step. Later sources win: secrets, env, params, outputs, the item."""

    def __init__(self, sources: Sources, start_params: dict[str, str]) -> None:
        self._sources, self._start_params = sources, start_params
        self.masks: set[str] = set()

    def variables(self, step: Step) -> dict[str, str]:
        values = self._declared(step)
        try:
            for name, value in values.items():
                check_size(name, value)
        except InputError as error:
            raise StepFault("variable_too_large", error.message) from None
        return values

    def count_items(self, fan_out: Step) -> int:
        """When a fan-out starts."""
        items = self._items(fan_out)
        if fan_out.spec.item_secret and 0 < len(items) <= STEPS:
            self._sources.note_items(fan_out, items)
        return len(items)

    def _items(self, fan_out: Step) -> list[str]:
        source = fan_out.spec.for_each or []
        if isinstance(source, list):
            return source
        if "secret" in source:
            return self._secret_items(source)
        producer, _, name = source["output"].partition(".")
        lines = self._outputs(fan_out.scope.steps[producer]).get(name, "").split("\n")
        return [line for line in lines if line.strip()]

    def _declared(self, step: Step) -> dict[str, str]:
        spec = step.spec
        declared = step.parent if step.is_item and step.parent else step
        names = [*self._sources.secret_names(), *spec.secrets] if "*" in spec.secrets else spec.secrets
        values = {name: self._secret(name) for name in names if name != "*"}
        for name, value in spec.env.items():
            values[name] = value if isinstance(value, str) else self._secret_value(value)
        params = declared.scope.task.params if declared.scope.task else {}
        # A sub-workflow's caller sets its params, as a start does for the run's own task.
        given = self._declared(declared.parent) if declared.parent else self._start_params
        values |= {name: given.get(name, default) for name, default in params.items()}
        if declared.parent:
            values |= self._inputs(declared.parent)
            values |= {name: given[name] for name in ("QINGLONG_ITEM",) if name in given}
        values |= self._inputs(declared)
        if step is not declared:
            values |= self._item(declared, int(step.name))
        return values

    def _inputs(self, step: Step) -> dict[str, str]:
        needs = step.parent.needs if step.is_item and step.parent else step.needs
        return _merged(map(self._outputs, needs), joins=False)

    def _item(self, fan_out: Step, position: int) -> dict[str, str]:
        items, secret = self._items(fan_out), fan_out.spec.item_secret
        if position > len(items) or (secret and self._sources.item_has_moved(fan_out, position, items[position - 1])):
            raise StepFault("items_changed", f"Items of the secret {secret} moved while it ran. Retry the run.")
        return dict.fromkeys(filter(None, ("QINGLONG_ITEM", secret)), items[position - 1])

    def _outputs(self, step: Step) -> dict[str, str]:
        """Of a step that has ended."""
        if step.children is None:
            values, masks = self._sources.outputs(step.key) if step.runs_command else ({}, [])
        else:
            # Kept, or each child of a fan-out that needs a fan-out would read every child of that one.
            if step.children.outputs is None:
                inner = Environment(self._sources, {})
                merged = _merged(map(inner._outputs, step.children.steps.values()), joins=step.fans_out)
                step.children.outputs = merged, list(inner.masks)
            values, masks = step.children.outputs
        self.masks.update(masks)
        return values

    def _secret(self, name: str, separator: str = "&") -> str:
        value = self._sources.secret(name)
        if value is None:
            advice = command(f"secret set {name}", self._sources.project)
            raise StepFault("missing_secret", f"The secret {name} is not set. Run '{advice}'.")
        self.masks.update(maskable(value, separator))
        return value

    def _secret_items(self, reference: Json) -> list[str]:
        name, separator = reference["secret"], reference["split"]
        items = [item for item in self._secret(name, separator).split(separator) if item]
        try:
            return pick_items(items, reference["pick"]) if "pick" in reference else items
        except IndexError as error:
            detail = f"The step picks item {error.args[0]} of the secret {name}, which has {len(items)}."
            raise StepFault("missing_secret", detail) from None

    def _secret_value(self, reference: Json) -> str:
        if "pick" in reference:
            return str(reference["split"]).join(self._secret_items(reference))
        return self._secret(reference["secret"], reference.get("split", "&"))


def _merged(outputs: Iterable[dict[str, str]], joins: bool) -> dict[str, str]:
    """Several steps' outputs as one set. A name's later value follows the earlier on a new line, or replaces it."""
    lines: dict[str, list[str]] = {}
    size = 0
    for name, value in (pair for values in outputs for pair in values.items()):
        if not joins and name in lines:
            size -= len(name) + len(lines[name].pop())
        lines.setdefault(name, []).append(value)
        # Stop before they are all in memory: a thousand steps can write 64 MiB.
        if (size := size + len(name) + len(value)) > GATHERED_OUTPUT_BYTES:
            raise StepFault("variable_too_large", "The outputs that it needs pass the limit of 512 KiB together.")
    return {name: "\n".join(values) for name, values in lines.items()}


def maskable(value: str, separator: str = "&") -> Iterator[str]:
    """Scripts print a secret whole, trimmed, or one account or line at a time."""
    for part in {value, *value.split(separator), *value.split("&"), *value.split("\n"), *re.split("[&\n]", value)}:
        for form in (part, part.strip()):
            if len(form.encode()) >= SHORTEST_MASK:
                yield form


def parse_outputs(content: bytes) -> dict[str, str]:
    """Read NAME=value lines. A name that is written again gains a line, which is how a step lists items."""
    if len(content) > OUTPUT_BYTES:
        raise StepFault("invalid_output", "It wrote more than the limit of 64 KiB to $QINGLONG_OUTPUT.")
    values: dict[str, list[str]] = {}
    for number, line in enumerate(content.decode("utf-8-sig", "surrogateescape").split("\n"), 1):
        name, equals, value = line.removesuffix("\r").partition("=")
        if not line.strip():
            continue
        if not equals or not VARIABLE.accepts(name := name.strip()) or name in RESERVED or "\0" in value:
            raise StepFault(
                "invalid_output",
                f"Line {number} of $QINGLONG_OUTPUT is not NAME=value. For several lines, write NAME= before each.",
            )
        values.setdefault(name, []).append(value)
    return {name: "\n".join(lines) for name, lines in values.items()}
