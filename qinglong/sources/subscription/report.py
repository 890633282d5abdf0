"""What a sync did, or would do: as JSON that fits a reply, and as text."""

from collections import Counter
from collections.abc import Iterator, Mapping

from qinglong.model.limits import KIB
from qinglong.model.shapes import Json
from qinglong.model.text import command, counted, one_line
from qinglong.projection.pages import encode

# A reply also holds the settings.
_ROOM = 32 * KIB
_LISTS = ("tasks", "files", "notes", "notGranted")
_LISTED_FILES = 200


def file_changes(earlier: Mapping[str, str], files: Mapping[str, str]) -> list[Json]:
    return [
        {"path": path, "change": "added" if path not in earlier else "changed" if path in files else "removed"}
        for path in sorted(earlier.keys() | files.keys())
        if earlier.get(path) != files.get(path)
    ]


def tidied(report: Json) -> Json:
    """Its texts come from other people's files."""

    def tidy(item: str | Json) -> str | Json:
        return one_line(item, 400) if isinstance(item, str) else {key: one_line(item[key], 400) for key in item}

    return report | {key: [tidy(item) for item in report[key]] for key in _LISTS}


def fitted(report: Json) -> Json:
    """The longest lists give way first. `omitted` counts what they lose."""
    report = report | {"tasks": sorted(report["tasks"], key=lambda task: task["change"] == "unchanged")}
    while len(encode(report).encode()) > _ROOM:
        key = max(_LISTS, key=lambda key: len(encode(report[key])))
        kept = len(report[key]) * 3 // 4
        report = report | {key: report[key][:kept], "omitted": report["omitted"] + len(report[key]) - kept}
    return report


def _tally(items: list[Json]) -> str:
    counts = Counter(item["change"] for item in items)
    return ", ".join(f"{count:,} {change}" for change, count in sorted(counts.items())) or "none"


def lines(report: Json, project: str, is_dry_run: bool = False) -> Iterator[str]:
    name, commit, previous = report["name"], report["commit"][:12], report.get("previousCommit", "")[:12]
    move = f"from commit {previous} to {commit}" if previous not in ("", commit) else f"at commit {commit}"
    yield f"{name} {move}{', pinned' if report['pinned'] else ''}."
    yield f"Tasks: {_tally(report['tasks'])}."
    listed = [task for task in report["tasks"] if is_dry_run or task["change"] != "unchanged"]
    id_width = min(40, max((len(task["taskId"]) for task in listed), default=0))
    for task in listed:
        schedule = task.get("schedule", "no schedule" if "name" in task else "")
        text = f"{task.get('name', task['script'])}{': ' + task['note'] if 'note' in task else ''}"
        yield f"  {task['change']:<9} {task['taskId']:<{id_width}}  {schedule:<16} {text}"
    if not (report["tasks"] or report["notes"]):
        yield "  No script declares a name or a schedule. --include makes tasks of the files that it picks."
    if report["files"]:
        yield f"Files: {_tally(report['files'])}."
        yield from (f"  {file['change']:<9} {file['path']}" for file in report["files"][:_LISTED_FILES])
    yield from report["notes"]
    if names := report["notGranted"]:
        yield f"Mentioned by its scripts, but not granted: {', '.join(names)}."
        # A line to copy must not grant all that a script cares to ask for.
        chosen = names[0] if len(names) == 1 else "NAME"
        if is_dry_run:
            yield f"Grant those that you use, like this: --secrets {chosen}"
        else:
            yield f"Grant those that you use, like this: {command(f'subscribe {name} --secrets +{chosen}', project)}"
    if report["omitted"]:
        yield f"{counted(report['omitted'], 'more line')} did not fit. The sync's log has them."
