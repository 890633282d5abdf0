"""Import into a site, and look at what arrived."""

from qinglong.control import secrets
from qinglong.store.reads import tasks as task_reads

#: Of the sample panel.
WERE_ON = {"tea", "tea-conc", "tea-desi", "weather", "clean"}


def import_panel(site, source, *flags):
    return {entry["source"]: entry for entry in site.cli_json("import", "qinglong2", source, *flags)["entries"]}


def task_file(site, kind="qinglong2"):
    return site.data / "imported" / kind / "tasks.toml"


def scripts(site):
    return site.data / "projects/default/scripts"


def definitions(site):
    ids = task_reads.ids(site.store, "default")
    return {task_id: task_reads.current_definition(site.store, "default", task_id)[1] for task_id in ids}


def enabled(site):
    return {task_id for task_id, definition in definitions(site).items() if definition.get("enabled", True)}


def secret(site, name):
    return secrets.reveal(site.store, site.keys, "default", name)


def output(site, task_id, step="main"):
    return site.log(site.execute(task_id), step)
