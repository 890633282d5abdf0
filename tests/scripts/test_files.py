"""Scripts through their routes and their command."""

import base64
import os
import random
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qinglong.model.errors import InputError, QinglongError
from qinglong.model.script_path import FILE_BYTES, PATH_BYTES, key_of, path_of, why_invalid
from qinglong.store.places import script_folder
from tests.support.api import Api


def url(path):
    return "scripts/" + base64.urlsafe_b64encode(path.encode()).decode().rstrip("=")


def fetch(api, path):
    content, part = b"", {"nextOffset": 0}
    while "nextOffset" in part:
        part = api.get(f"{url(path)}?offset={part['nextOffset']}").json
        content += base64.b64decode(part["base64"])
    return content


def listed(api, query=""):
    return [entry["path"] for page in api.pages(f"scripts{query}", {"after_key": "key"}) for entry in page["entries"]]


def folder_of(site):
    folder = site.data / script_folder(site.folder, "default")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@given(st.text(max_size=40))
def test_a_valid_path_has_one_key_and_no_other_path_has_any(path):
    if why_invalid(path):
        with pytest.raises(InputError):
            key_of(path)
    else:
        assert "scripts/" + key_of(path) == url(path)
        assert path_of(key_of(path)) == path


def test_a_chinese_script_is_written_read_listed_renamed_and_deleted(any_api):
    api, path, text = any_api, "京东/签到 1.py", "\ufeffprint('你好')\r\n"
    assert listed(api) == []
    assert api.put(url(path), {"text": text}).json["status"] == "created"
    assert fetch(api, path) == text.encode()
    assert api.get(url(path)).json["isText"]
    assert listed(api) == ["京东"]
    assert listed(api, f"?folder={key_of('京东')}") == [path]
    api.delete(url("京东"), 409, "folder_not_empty")
    api.put(url("taken"), {"text": "x"})
    api.post(f"{url(path)}/rename", {"path": "taken"}, 409, "script_exists")
    api.post(f"{url(path)}/rename", {"path": "新/名.py"}, 200)
    api.get(url(path), 404, "script_not_found")
    assert fetch(api, "新/名.py") == text.encode()
    for gone in ("新/名.py", "新", "京东"):
        api.delete(url(gone))
    api.delete(url("新"), 404)
    assert listed(api) == ["taken"]
    records = api.get("audit?changes=true").json["records"]
    (renamed,) = (record["touched"] for record in records if record["result"] == "renamed")
    assert renamed == ["script:京东/签到␣1.py", "script:新/名.py"]


def test_a_stale_write_changes_nothing(any_api):
    api = any_api
    api.put(url("a.sh"), {"text": "0"}, 412, headers={"If-Match": "*"})
    first = api.put(url("a.sh"), {"text": "1"}, headers={"If-None-Match": "*"}).headers["ETag"]
    api.put(url("a.sh"), {"text": "2"}, 412, headers={"If-None-Match": "*"})
    assert api.get(url("a.sh")).headers["ETag"] == first
    api.put(url("a.sh"), {"text": "3"}, headers={"If-Match": first})
    api.put(url("a.sh"), {"text": "4"}, 412, "precondition_failed", headers={"If-Match": first})
    api.delete(url("a.sh"), 412, headers={"If-Match": first})
    assert fetch(api, "a.sh") == b"3"


def test_a_large_binary_file_is_uploaded_and_read_in_parts(any_api):
    api, content = any_api, random.Random(1).randbytes(400_000)
    api.put(url("big.pyc"), {"text": "old"})
    for start in range(0, len(content), 180_000):
        part = base64.b64encode(content[start : start + 180_000]).decode()
        etag = api.put(url("big.part"), {"base64": part, "append": start > 0}).json["etag"]
    api.post(f"{url('big.part')}/rename", {"path": "big.pyc", "replace": True}, 200)
    first = api.get(url("big.pyc")).json
    assert (first["isText"], first["etag"], first["bytes"]) == (False, etag, len(content))
    assert fetch(api, "big.pyc") == content


def test_a_file_past_the_limit_can_be_listed_and_deleted(api):
    with open(folder_of(api.site) / "huge", "wb") as file:
        file.truncate(FILE_BYTES + 1)
    api.get(url("huge"), 413, "script_too_large")
    api.put(url("huge"), {"text": "x", "append": True}, 413)
    assert listed(api) == ["huge"]
    api.delete(url("huge"))


def test_the_longest_paths_fit_a_url_a_page_and_the_audit(api):
    folder = "夹" * 80
    paths = [f"{folder}/{number:02}".ljust(80 + PATH_BYTES - 240, '"') for number in range(70)]
    for path in paths[:2]:
        api.put(url(path), {"text": ""})
    for path in [*paths[2:], paths[0] + "x", f"{folder}/\udcff"]:
        (folder_of(api.site) / path).touch()
    assert listed(api, f"?limit=64&folder={key_of(folder)}") == paths
    assert api.get(f"scripts?folder={key_of(folder)}").json["unlisted"] == 2
    assert api.get("audit").json["records"]


@pytest.mark.parametrize("path", ["../x", "/etc/passwd", "a/../../x", "a//b", "./a", "a/", "a\0b", "a\nb", "\x1b[2J"])
def test_no_path_leads_out(api, path):
    api.put(url("a.sh"), {"text": ""})
    api.get(url(path), 400, "invalid_script_path")
    api.put(url(path), {"text": ""}, 400, "invalid_script_path")
    api.post(f"{url('a.sh')}/rename", {"path": path}, 400, "invalid_script_path")


def test_no_link_or_pipe_is_followed(api):
    folder, outside = folder_of(api.site), api.site.write("outside/key", "private").parent
    (folder / "dir").symlink_to(outside)
    (folder / "file").symlink_to(outside / "key")
    os.mkfifo(folder / "pipe")
    api.put(url("own"), {"text": "x"})
    for path in ("dir/key", "file", "pipe"):
        api.get(url(path), 409, "script_not_plain")
        api.put(url(path), {"text": "x"}, 409)
        api.post(f"{url('own')}/rename", {"path": path, "replace": True}, 409)
    api.get(f"scripts?folder={key_of('dir')}", 409)
    api.delete(url("dir/key"), 409)
    for path in ("dir", "file", "pipe"):
        api.delete(url(path))
    assert {each.name: each.read_text() for each in outside.iterdir()} == {"key": "private"}


def test_a_job_that_swaps_a_folder_for_a_link_leads_nothing_out(site):
    site.store  # noqa: B018
    folder, outside = folder_of(site), site.write("outside/key", "private").parent
    (folder / "real").mkdir()
    (folder / "link").symlink_to(outside)
    stop, seen = threading.Event(), set()

    def swap():
        while not stop.is_set():
            for name in ("real", "link"):
                os.rename(folder / name, folder / "a")
                os.sched_yield()
                os.rename(folder / "a", folder / name)

    def attempt(operation, body=None):
        try:
            seen.add(site.perform(operation, body, scriptKey=key_of("a/b/key")).get("base64", "done"))
        except QinglongError as error:
            seen.add(error.code)

    site.write("outside/b/key", "private")
    (folder / "real/b").mkdir()
    (folder / "real/b/key").write_text("own")
    swapper = threading.Thread(target=swap)
    swapper.start()
    try:
        while not {"script_not_plain", "b3du"} <= seen:
            for _ in range(300):
                attempt("script.read")
        for _ in range(100):
            attempt("script.delete")
    finally:
        stop.set()
        swapper.join()
    assert base64.b64encode(b"private").decode() not in seen
    assert (outside / "b/key").read_text() == "private"


def test_only_an_admin_of_the_project_reaches_its_scripts(api):
    api.put(url("a.sh"), {"text": "x"})
    api.get(url("a.sh"), 403, token=api.site.token("operator"))
    other = api.site.token(project="lab")
    api.get(url("a.sh"), 403, token=other)
    api.get(f"/api/v3/projects/lab/{url('a.sh')}", 404, token=other)


def test_a_sandboxed_job_runs_and_rewrites_what_was_put(site):
    site.cli("script", "put", "工具/a.sh", input='#!/bin/sh\necho "# ran" >> "$0" && echo fine\n')
    site.apply('[tasks.a]\nrun = "./a.sh"\nworkdir = "@project/工具"\nsandbox = true')
    assert site.log(site.execute("a")) == "fine\n"
    assert site.cli("script", "get", "工具/a.sh").stdout.endswith("# ran\n")
    etag = site.cli_json("script", "get", "工具/a.sh")["etag"]
    site.cli("script", "put", "工具/a.sh", "--if-match", etag.strip('"'), input="#!/bin/sh\necho new\n")
    site.cli("script", "put", "工具/a.sh", "--if-match", etag, input="stale", code=1)
    site.cli("script", "put", "工具/a.sh", input="", code=2)
    assert site.log(site.execute("a")) == "new\n"
    site.cli("script", "rename", "工具/a.sh", "b.sh")
    site.cli("script", "delete", "工具/")
    assert [line.split()[0] for line in site.cli("script").stdout.splitlines()] == ["PATH", "b.sh"]


def test_in_a_cluster_every_node_serves_the_same_scripts(cluster_site, make_site):
    first = Api(cluster_site)
    second_site = make_site(cluster_site.database)
    second_site.folder.create(database=False)
    second_site.keys.adopt(cluster_site.keys.keys())
    second = Api(second_site)
    # What a job of the second node has left in the way.
    (folder_of(second_site) / "lib").write_text("state")
    etag = first.put(url("lib/a.sh"), {"text": "#!/bin/sh"}).json["etag"]
    first.put(url("gone"), {"text": ""})
    assert second.get(url("lib/a.sh")).json["executable"]
    second.put(url("lib/a.sh"), {"text": "2"}, headers={"If-Match": etag})
    first.put(url("lib/a.sh"), {"text": "3"}, 412, headers={"If-Match": etag})
    second.delete(url("gone"))
    assert (fetch(first, "lib/a.sh"), listed(first)) == (b"2", ["lib"])
    assert [each.read_text() for each in folder_of(second_site).glob("set-aside-*")] == ["state"]
    first.put(url("a.js") + "?subscription=tea", {"text": ""}, 409, "subscription_read_only")


def test_a_node_follows_a_database_that_was_set_back_and_edited_again(cluster_site, postgres, make_site):
    def put(site, **texts):
        for path, text in texts.items():
            site.perform("script.put", {"text": text}, scriptKey=key_of(path))

    put(cluster_site, fixed="first", undone="first")
    postgres.run("pg_dump", "-Fc", "-f", dump := f"{postgres.folder}/scripts.dump", cluster_site.database)
    put(cluster_site, fixed="bad", undone="bad")
    assert cluster_site.cli("script", "get", "undone").stdout == "bad"

    postgres.run("pg_restore", "-d", restored := postgres.new_database(), dump)
    put(make_site(restored), fixed="good", new="new")
    found = [cluster_site.cli("script", "get", path, "--database", restored) for path in ("fixed", "undone", "new")]
    assert [each.stdout for each in found] == ["good", "first", "new"]
