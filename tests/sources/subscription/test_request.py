import pytest

from qinglong.model.errors import InputError
from qinglong.model.subscription import Kind, SubscriptionSettings, as_words, default_name, folder_name, from_words
from qinglong.sources.subscription.request import expression, read_source, settings_for

URL = "https://forge.invalid/someone/Tea.Scripts.git"


def settings(source=None, earlier=None, by_owner=True, **body):
    return settings_for(body, read_source(source) if source else None, earlier, by_owner)


def test_a_panel_line_gives_each_setting():
    found = settings(
        f'ql repo {URL} "jd_|jx_" "backUp" "^jd[^_]|USER" "dev" "js|py sh" "http://127.0.0.1:9" "false" ""'
    )
    assert found == SubscriptionSettings(
        url=URL,
        include="jd_|jx_",
        exclude="backUp",
        helpers="^jd[^_]|USER",
        branch="dev",
        extensions=("js", "py", "sh"),
        proxy="http://127.0.0.1:9",
        auto_add=False,
    )
    assert (default_name(found), folder_name(found)) == ("tea-scripts", "someone_Tea.Scripts_dev")
    assert from_words(as_words(found)) == found


@pytest.mark.parametrize(
    "line",
    [
        'ql repo {} "" "x"',
        "\ufeff  ql  repo {} '' x\r\n",
        "ql repo {} “” “x”",
        '`ql\xa0repo {} "" x`',
        'ql repo {} \\\n"" x',
    ],
)
def test_a_line_as_people_paste_it(line):
    assert settings(line.format(URL)) == SubscriptionSettings(
        url=URL, exclude="x", extensions=("js", "mjs", "py", "pyc")
    )


@pytest.mark.parametrize(
    ("source", "kind", "name"),
    [
        ("git@forge.invalid:someone/tea.git", Kind.GIT, "tea"),
        ("/srv/tea/.git", Kind.GIT, "tea"),
        ("https://forge.invalid/someone/tea/archive/refs/heads/main.zip", Kind.ARCHIVE, "tea"),
        ("https://forge.invalid/tea.tar.gz?token=1", Kind.ARCHIVE, "tea"),
        ("HTTPS://forge.invalid/a/tea.py", Kind.SCRIPT, "tea"),
        ("ql raw https://forge.invalid/a/tea.js", Kind.SCRIPT, "tea"),
        ("ql repo https://forge.invalid/a/tea.js", Kind.GIT, "tea"),
    ],
)
def test_kinds_and_names(source, kind, name):
    assert (settings(source).kind, default_name(settings(source))) == (kind, name)


def test_a_login_is_taken_out_of_the_url():
    pasted = read_source("ql repo https://me:p%40ss@forge.invalid/a/tea.git")
    assert (pasted.fields["url"], pasted.login) == ("https://forge.invalid/a/tea.git", "me:p@ss")


@pytest.mark.parametrize("host", ["forge.invalid", "forge.invalid:8443", "[::1]:8443"])
def test_an_at_sign_in_the_path_is_no_login(host):
    pasted = read_source(url := f"https://{host}/gh/tea@main/a.js")
    assert (pasted.fields["url"], pasted.login) == (url, "")


def test_what_is_left_out_stays_and_a_plus_adds():
    earlier = settings(URL, secrets=["A"], pip=["one==1", "two"], include="x")
    later = settings(None, earlier, secrets=["+B_*"], pip=["+one==2"])
    assert later == earlier._replace(secrets=("A", "B_*"), pip=("one==2", "two"))
    assert settings(URL, later, secrets=["C"], pip=[]) == earlier._replace(secrets=("C",), pip=())


@pytest.mark.parametrize(
    ("source", "body", "words"),
    [
        ("ext::sh -c true", {}, "Give an http"),
        ("--upload-pack=true", {}, "Give an http"),
        ("ssh://-oProxyCommand=true/a", {}, "Give an http"),
        (f'ql repo {URL} "open', {}, "not closed"),
        (f"ql raw {URL} a b c d", {}, "at most 3"),
        (f"ql repo {URL}\nql repo {URL}", {}, "one line"),
        (URL, {"branch": "--all"}, "not the name of a branch"),
        (URL, {"include": "("}, "not a regular expression"),
        (URL, {"proxy": "http://me:secret@proxy.invalid"}, "HTTPS_PROXY"),
        (URL, {"secrets": ["T"], "credential": "T"}, "no script may get"),
        (URL, {"secrets": ["LD_PRELOAD"]}, "how programs load"),
        (URL, {"pip": ["--index-url=x"]}, "no package"),
    ],
)
def test_bad_input_is_named(source, body, words):
    with pytest.raises(InputError, match=words):
        settings(source, **body)


def test_patterns_are_read_as_grep_reads_them():
    assert expression("^jd_[[:digit:]]+").search("jd_12.js") and not expression("JD").search("jd.js")


def test_a_credential_does_not_follow_the_url_to_another_host():
    earlier = settings(URL, credential="TOKEN")
    assert settings(URL.replace("someone", "other"), earlier).credential == "TOKEN"
    assert settings(URL.replace("forge", "other"), earlier).credential == ""
