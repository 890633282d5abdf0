"""project: create, list and archive projects."""

import argparse

from qinglong.cli.context import Context
from qinglong.cli.output.notes import answer, has_store_or_note
from qinglong.cli.output.table import table
from qinglong.cli.output.terminal import local_time, print_json
from qinglong.model.shapes import NEW_ID
from qinglong.model.text import DEFAULT_PROJECT
from qinglong.operations.reads import access as access_reads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="create|list|archive")
    actions.add_parser("create", help="add a project").add_argument("name", metavar="NAME")
    actions.add_parser("list", help="list the projects")
    actions.add_parser("archive", help="allow only reads, for good").add_argument("name", metavar="NAME")


def run(context: Context) -> int:
    # The project that the settings name need not exist yet: it may be the one to create.
    context.installation.settings = context.settings._replace(project=DEFAULT_PROJECT)
    if context.args.action == "list":
        return _list_projects(context)
    from qinglong.operations.writes import access

    NEW_ID.check(name := context.args.name, "A project's id")
    reply = context.perform(
        access.CREATE_PROJECT if context.args.action == "create" else access.ARCHIVE_PROJECT, name=name
    )
    return answer(context, reply, f"Project {name} is {reply['status'].replace('_', ' ')}.")


def _list_projects(context: Context) -> int:
    projects = context.perform(access_reads.PROJECTS)["projects"] if has_store_or_note(context) else []
    if context.args.json:
        print_json({"projects": projects})
    else:
        rows = [(each["projectId"], each["status"], local_time(each["createdAtMs"])) for each in projects]
        table(("PROJECT", "STATUS", "CREATED"), rows)
    return 0
