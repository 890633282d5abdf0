"""A digest for a person."""

import sys
from collections.abc import Callable, Iterator

from qinglong.cli.output.terminal import BOLD, DIM, RED, YELLOW, local_time, relative, say, wrapped
from qinglong.diagnosis import summary, words
from qinglong.diagnosis.obstacles import flakiness, slowness
from qinglong.model.shapes import Json
from qinglong.model.text import command, counted, one_line
from qinglong.model.units import exact_duration, rough_duration

#: From an item and the time, its line and any further ones.
_Wording = Callable[[Json, int], Iterator[str]]


def print_digest(digest: Json, project: str) -> None:
    if not digest["taskCount"]:
        say("There are no tasks yet. Add some with 'qinglong apply FILE'.", DIM)
        return
    now = digest["untilMs"]
    say(f"Since {local_time(digest['sinceMs'])}, of {counted(digest['taskCount'], 'task')}:", DIM)
    if "stalled" in digest:
        say("\n" + wrapped(digest["stalled"], sys.stdout), RED)
    if count := digest.get("undeliveredAlerts"):
        say(f"\n{counted(count, 'alert')} could not be delivered. '{command('alerts', project)}' says why.", RED)
    if count := digest.get("unschedulable"):
        listing = command("tasks", project)
        say(f"\nThe schedule of {counted(count, 'task')} cannot be evaluated. '{listing}' says why.", RED)
    if not any(digest[name] for name in _TROUBLES):
        say("\nNothing failed, and no task is flaky, slow, stuck or overdue.")
    for name, (title, colour, wording) in _TROUBLES.items():
        _print_list(digest, name, title, colour, wording)
    ahead = exact_duration(digest["upcomingUntilMs"] - now)
    _print_list(digest, "upcoming", f"Due within {ahead}", BOLD, _upcoming)
    if not digest["upcoming"]:
        say(f"\nNothing is due within {ahead}.", DIM)
    if failing := digest["failing"] or digest["stillFailing"]:
        say("\nFor more: " + command(f"why {failing[0].get('runId', failing[0]['taskId'])}", project), DIM)


def _print_list(digest: Json, name: str, title: str, colour: str, wording: _Wording) -> None:
    if not digest[name]:
        return
    omitted = digest["omitted"].get(name, 0)
    say(f"\n{title} ({len(digest[name]) + omitted:,})", colour)
    for item in digest[name]:
        first, *rest = wording(item, digest["untilMs"])
        task = f"{item['taskId']} ({one_line(item['name'], 40)})" if "name" in item else item["taskId"]
        say("\n    ".join([f"  {task}: {first}", *rest]))
    if omitted:
        say(f"  and {omitted:,} more", DIM)


def _failing(item: Json, now: int) -> Iterator[str]:
    when = relative(item["atMs"], now)
    runs = f"{item['runs']}{' or more' if 'orMore' in item else ''} runs, the last {when}" if item["runs"] > 1 else when
    if item["failuresInRow"]:
        yield f"{runs}; still failing"
    elif all("optional" in cause for cause in item["causes"]):
        yield f"{runs}; only optional steps"
    else:
        yield f"{runs}; has succeeded since"
    for cause in item["causes"]:
        step = (
            f"{'Optional step' if 'optional' in cause else 'Step'} {words.step_name(cause)}"
            if "stepKey" in cause
            else "Run"
        )
        others = f" and {cause['steps'] - 1} more" if "steps" in cause else ""
        times = f" ({counted(cause['runs'], 'run')})" if len(item["causes"]) > 1 else ""
        yield f"{step}{others}{times}: {cause['explanation']}. {cause.get('detail', '')}".rstrip()
        if "lastLine" in cause:
            yield f"> {cause['lastLine']}"
    yield from _changes(item)


def _changes(item: Json) -> Iterator[str]:
    if "changes" in item or "scriptChanged" in item:
        yield summary.of_changes(item | {"definitionChanged": bool(item.get("changes", {}).get("keys"))})


def _still_failing(item: Json, now: int) -> Iterator[str]:
    yield f"last failed {relative(item['atMs'], now)}"
    yield from _changes(item)


def _flaky(item: Json, now: int) -> Iterator[str]:
    yield flakiness(item)


def _slow(item: Json, now: int) -> Iterator[str]:
    yield f"{slowness(item)} ({relative(item['atMs'], now)})"


def _held_up(item: Json, now: int) -> Iterator[str]:
    yield f"run {item['runId']}, for {rough_duration(now - item['sinceMs'])}"


def _overdue(item: Json, now: int) -> Iterator[str]:
    expected = exact_duration(item["expectMs"])
    yield f"no success for {rough_duration(now - item['sinceMs'])}, and one is expected every {expected}"


def _skipped(item: Json, now: int) -> Iterator[str]:
    yield f"{words.skipped_firings(item)}, the last {relative(item['atMs'], now)}: {item['message']}"


def _upcoming(item: Json, now: int) -> Iterator[str]:
    yield f"{local_time(item['atMs'])} ({relative(item['atMs'], now)})"


_TROUBLES: dict[str, tuple[str, str, _Wording]] = {
    "failing": ("Failed", RED, _failing),
    "stillFailing": ("Still failing from before", RED, _still_failing),
    "stuck": ("Stuck", RED, _held_up),
    "overdue": ("Overdue", RED, _overdue),
    "awaitingApproval": ("Waiting for approval", YELLOW, _held_up),
    "flaky": ("Flaky", YELLOW, _flaky),
    "slow": ("Slow", YELLOW, _slow),
    "skipped": ("Firings that started no run", YELLOW, _skipped),
}
