"""What a step is given: its variables, its fan-out items, and the values that must not reach its log."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from qinglong.model.errors import InputError
from qinglong.model.limits import GATHERED_OUTPUT_BYTES, OUTPUT_BYTES
from qinglong.model.masks import maskable
from qinglong.model.run import Step
from qinglong.model.secret import SEPARATOR, Item, Secret, joined, pieces
from qinglong.model.shapes import VARIABLE, Json
from qinglong.model.states import StepFault
from qinglong.model.text import command
from qinglong.model.variables import RESERVED, changes_loading, check_size, is_pattern, matches, pick_positions


class Share(NamedTuple):
    """The part of a secret that a step was given, which is the part that it may replace."""

    #: The secret's at that time. A later change by a person wins.
    revision: int
    numbers: list[int]
    #: If set, `numbers` are places in the value as this splits it.
    split: str | None = None
    #: A fan-out's child: what it writes is one item, whatever that holds.
    is_one_item: bool = False


class Sources(Protocol):
    project: str
    now: int

    def secret(self, name: str, only: int | None = None) -> Secret | None: ...

    def names_for_patterns(self, source: str) -> list[str]:
        """Of the whole project, if `source` is empty."""

    def outputs(self, step_key: str) -> tuple[dict[str, str], list[str]]:
        """A step's own outputs, and the secret values inside them."""

    def start_revision(self, fan_out: Step) -> int | None:
        """Of its secret when it started. None if its children go by place and not by number."""

    def piece_has_moved(self, fan_out: Step, position: int, piece: str) -> bool: ...

    def note_shares(self, step: Step, shares: dict[str, Share]) -> None: ...


class Environment:
    """Resolves one step. Later sources win: secrets, env, params, outputs, the item."""

    def __init__(self, sources: Sources, start_params: dict[str, str]) -> None:
        self._sources, self._start_params = sources, start_params
        self.masks: set[str] = set()
        # Values that someone other than the owner could choose, each with the reason and the fix.
        self._untrusted: dict[str, str] = {}
        # Where each secret value came from, by the secret's name and then by the value.
        self._shares: dict[str, dict[str, Share]] = {}

    def variables(self, step: Step) -> dict[str, str]:
        values = self._declared(step)
        for name, value in values.items():
            try:
                check_size(name, value)
            except InputError as error:
                raise StepFault("variable_too_large", error.message) from None
            if value in self._untrusted and not step.spec.sandbox and changes_loading(name):
                detail = f"{name} changes how programs load, and the step has no sandbox. {self._untrusted[value]}"
                raise StepFault("unsafe_variable", detail)
        if step.spec.writes:
            self._sources.note_shares(step, {name: self._share(name, values) for name in step.spec.writes})
        return values

    def listed_items(self, fan_out: Step) -> list[str]:
        """Of a fan-out over a list or an output."""
        source = fan_out.spec.for_each or []
        if isinstance(source, list):
            return source
        producer, _, name = source["output"].partition(".")
        lines = self._outputs(fan_out.scope.steps[producer]).get(name, "").split("\n")
        return [line for line in lines if line.strip()]

    def secret(self, name: str, only: int | None = None) -> Secret:
        if (secret := self._sources.secret(name, only)) is None:
            advice = command(f"secret set {name}", self._sources.project)
            raise StepFault("missing_secret", f"The secret {name} is not set. Run '{advice}'.")
        return secret

    def picked_items(self, secret: Secret, reference: Json) -> list[Item]:
        try:
            return secret.enabled(self._sources.now, reference.get("pick"))
        except IndexError as error:
            raise self._missing_item(reference["secret"], error) from None

    def picked_pieces(self, secret: Secret, reference: Json) -> dict[int, str]:
        """By their places in the value, as the reference's `split` cuts it."""
        found = pieces(secret.value(self._sources.now), reference.get("split", SEPARATOR))
        if "pick" not in reference:
            return dict(enumerate(found, 1))
        try:
            return {place: found[place - 1] for place in pick_positions(reference["pick"], len(found))}
        except IndexError as error:
            raise self._missing_item(reference["secret"], error) from None

    def _missing_item(self, name: str, error: IndexError) -> StepFault:
        advice = command(f"secret items {name}", self._sources.project)
        detail = f"The step picks item {error.args[0]} of the secret {name}, which has no such item. See '{advice}'."
        return StepFault("missing_secret", detail)

    def _declared(self, step: Step) -> dict[str, str]:
        spec = step.spec
        declared = step.parent if step.is_item and step.parent else step
        # A child's item replaces that variable, so the whole secret need not be read.
        replaced = spec.item_secret if step.is_item else None
        values = self._named(spec.secrets, replaced)
        for name, value in spec.env.items():
            if isinstance(value, str):
                values[name] = value
            elif name != replaced:
                values[name] = self._referenced(self.secret(value["secret"]), value)
        fixed = set(values) if step.runs_command and not spec.sandbox else set()
        params = declared.scope.task.params if declared.scope.task else {}
        # A sub-workflow's caller sets its params, as a start does for the run's own task.
        given = self._declared(declared.parent) if declared.parent else self._start_params
        values |= {name: given.get(name, default) for name, default in params.items()}
        if declared.parent:
            values |= self._inputs(declared.parent, fixed)
            values |= {name: given[name] for name in ("QINGLONG_ITEM",) if name in given}
        values |= self._inputs(declared, fixed)
        if step is not declared:
            values |= dict.fromkeys(filter(None, ("QINGLONG_ITEM", replaced)), self._item(declared, int(step.name)))
        return values

    def _named(self, listed: list[str], replaced: str | None) -> dict[str, str]:
        """The values for a step's `secrets`. A pattern like "SOURCE:*" matches only what that source has brought."""
        matched = [
            name
            for source, _, pattern in (each.rpartition(":") for each in listed if is_pattern(each))
            for name in self._sources.names_for_patterns(source)
            if matches(pattern, name) and not changes_loading(name)
        ]
        values = {}
        for name in dict.fromkeys([*matched, *(each for each in listed if not is_pattern(each))]):
            if name != replaced:
                secret = self.secret(name)
                is_switched_off = secret.last_number and not secret.enabled(self._sources.now)
                if name in listed or not is_switched_off:
                    values[name] = self._referenced(secret, {"secret": name})
        return values

    def _referenced(self, secret: Secret, reference: Json) -> str:
        name, split = reference["secret"], reference.get("split", SEPARATOR)
        if split == SEPARATOR:
            items = self.picked_items(secret, reference)
            value = joined(items) if "pick" in reference else secret.value(self._sources.now)
            share = Share(revision=secret.revision, numbers=[item.number for item in items])
            self.masks.update(mask for item in items if SEPARATOR in item.value for mask in maskable(item.value))
        else:
            picked = self.picked_pieces(secret, reference)
            value = split.join(picked.values()) if "pick" in reference else secret.value(self._sources.now)
            share = Share(revision=secret.revision, numbers=list(picked), split=split)
        self.masks |= maskable(value, split)
        self._note_source(name, secret, value, share)
        return value

    def _item(self, fan_out: Step, number: int) -> str:
        reference = fan_out.spec.for_each
        if not isinstance(reference, dict) or "secret" not in reference:
            return self.listed_items(fan_out)[number - 1]
        name, split = reference["secret"], None
        fault = StepFault("items_changed", f"Items of the secret {name} moved while it ran. Retry the run.")
        if (start_revision := self._sources.start_revision(fan_out)) is None:
            secret, split = self.secret(name), reference.get("split", SEPARATOR)
            picked = list(self.picked_pieces(secret, reference).items())
            if number > len(picked) or self._sources.piece_has_moved(fan_out, number, picked[number - 1][1]):
                raise fault
            number, value = picked[number - 1]
        else:
            secret = self.secret(name, only=number)
            item = secret.items.get(number)
            if not item or not item.is_enabled(self._sources.now) or (item.moved and item.revision > start_revision):
                raise fault
            value = item.value
        self.masks |= maskable(value)
        share = Share(revision=secret.revision, numbers=[number], split=split, is_one_item=True)
        self._note_source(name, secret, value, share)
        return value

    def _note_source(self, name: str, secret: Secret, value: str, share: Share) -> None:
        self._shares.setdefault(name, {})[value] = share
        if not secret.by_owner:
            advice = command(f"secret set {name}", self._sources.project)
            self._untrusted[value] = f"An admin or a sandboxed job changed the secret {name}. Set it anew: '{advice}'."

    def _share(self, name: str, values: dict[str, str]) -> Share:
        """A step may replace its own item, or else what it got of the secret, or else all of it."""
        shares = self._shares.get(name, {})
        for value in (values.get(name), values.get("QINGLONG_ITEM"), *values.values()):
            if value in shares:
                return shares[value]
        secret = self._sources.secret(name)
        items = secret.enabled(self._sources.now) if secret else []
        return Share(revision=secret.revision if secret else -1, numbers=[item.number for item in items])

    def _inputs(self, step: Step, fixed: set[str]) -> dict[str, str]:
        """No sandboxed step may replace a `fixed` variable, which could be the path of a script that the owner runs."""

        def outputs_of(need: Step) -> dict[str, str]:
            values = self._outputs(need)
            if (names := fixed & values.keys()) and _is_sandboxed(need):
                detail = f"The sandboxed step {need.key} has an output {min(names)}, which this step sets itself."
                raise StepFault("unsafe_variable", f"{detail} Rename one of them.")
            return values

        needs = step.parent.needs if step.is_item and step.parent else step.needs
        return _merged(map(outputs_of, needs), joins=False)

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
        for name in filter(changes_loading, values):
            if _is_sandboxed(step):
                self._untrusted[values[name]] = f"It is an output of {step.key}, which is sandboxed. Rename it."
            # A line in a secret becomes an output of its own when a script writes the secret to $QINGLONG_OUTPUT.
            elif any(f"{name}={line}" in masks for line in values[name].split("\n")):
                self._untrusted[values[name]] = f"The step {step.key} copied it from a secret. Set it with env."
        return values


def _is_sandboxed(step: Step) -> bool:
    """In any part."""
    return any(each.runs_command and each.spec.sandbox for each in (step, *step.descendants()))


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
