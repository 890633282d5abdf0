"""Each built-in kind against a stand-in for its service."""

import socket
from urllib.parse import urlencode, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qinglong.alerts import kinds, wording
from qinglong.alerts.courier import deliver, without_url
from qinglong.alerts.events import Event, compose
from tests.alerts.services import SECRET, SERVICES, TOKEN, stand_in

MARKUP = '😀 <!channel> @everyone <@all> <at user_id="all"></at> <a href="x">a</a> [b](c) ```` *d* & "e"'


def alert(message="Step main failed.", event=Event.RUN_FAILED, name="签到 backup", **more):
    return compose(event, "default", "t", name, message, 0) | {"host": "router", **more}


@pytest.mark.parametrize("kind", SERVICES)
def test_a_reader_sees_the_task_the_cause_and_the_host_and_markup_stays_text(receiver, kind):
    url, seen = stand_in(receiver, kind)
    assert deliver(url, alert(MARKUP, output="the last line")) == {"kind": kind}
    (text,) = seen
    assert all(part in text for part in ("qinglong: 签到 backup failed", MARKUP, "Host: router", "the last line"))
    assert SECRET not in repr(receiver.taken)


@pytest.mark.parametrize("kind", SERVICES)
@pytest.mark.parametrize("filler", ["签", '"', "`", "<a", "😀"])
def test_a_long_alert_is_cut_to_the_services_limit(receiver, kind, filler):
    url, seen = stand_in(receiver, kind)
    assert deliver(url, alert(filler * 4000, name="名" * 200)) == {"kind": kind}
    assert deliver(url, alert(output=filler * 9000 + "the last line")) == {"kind": kind}
    assert "Host: router" in seen[0]
    assert "Step main failed." in seen[1] and "the last line" in seen[1]


@pytest.mark.parametrize("kind", SERVICES)
def test_a_refusal_gives_the_services_reason_and_not_the_token(receiver, kind):
    url, seen = stand_in(receiver, kind, wrong := "Wr0ngWr0ngWr0ngWr0ng22")
    failure = deliver(url, alert())["failure"]
    assert SERVICES[kind][2] in failure and wrong not in failure and not seen


@pytest.mark.parametrize("kind", ["telegram", "dingtalk", "wecom", "feishu", "bark", "serverchan", "pushplus"])
@pytest.mark.parametrize("reply", ["", "<html>Sign in to the hotel's network</html>", "[]"])
def test_a_200_that_is_not_the_services_yes_is_no_delivery(receiver, kind, reply):
    url, _ = stand_in(receiver, kind)
    receiver.answer = lambda _: (200, reply)
    assert "refused" in deliver(url, alert())["failure"]


@pytest.mark.parametrize("ending", ["", "/", "/fail", "/start", "/0", "?create=1"])
@pytest.mark.parametrize("event", Event)
def test_healthchecks_gets_a_success_only_for_a_recovery(event, ending):
    url, _ = kinds.KINDS["healthchecks"].post(urlsplit(f"https://hc-ping.com/key/slug{ending}"), alert(event=event))
    assert url.path == "/key/slug" + {"run_recovered": "", "message": "/log", "test": "/log"}.get(event, "/fail")


@pytest.mark.parametrize("kind", SERVICES)
def test_the_url_that_a_service_hands_out_is_known_by_its_host(kind):
    url = "https://" + SERVICES[kind][1].format(TOKEN)
    assert kinds.recognise(f" {url}\r\n") == ("json" if kind == "gotify" else kind, url)
    assert kinds.recognise(f"{kind.upper()}+HTTPS://example.org/x") == (kind, "HTTPS://example.org/x")


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("HTTPS://OAPI.DingTalk.com:443/robot/send", "dingtalk"),
        ("https://12.push.ft07.com/send/x.send", "serverchan"),
        ("https://open.larksuite.com/open-apis/bot/v2/hook/x", "feishu"),
        ("https://hooks.slack.com/triggers/x", "json"),
        ("https://hooks.slack.com.example.org/services/x", "json"),
        ("https://ntfy.sh@example.org/ntfy.sh/", "json"),
        ("ntfy://topic", "apprise"),
    ],
)
def test_other_urls(url, kind):
    assert kinds.recognise(url)[0] == kind


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("hunter22", "not a URL"),
        ("https://", "no host"),
        ("https://[hunter22/", "not valid"),
        ("https://example.org:hunter22/", "not valid"),
        ("https://example.org/\nhttps://example.org/hunter22", "several lines"),
        ("workflows://example.org/a/b?x=1&Templat%65=%2Fhunter22.json", "names a file"),
        ("slak+https://example.org/hunter22", "slack, discord"),
    ],
)
def test_a_malformed_url_is_named_but_not_quoted(url, words):
    assert words in kinds.url_problem(url) and "hunter22" not in kinds.url_problem(url)


def test_any_other_url_gets_our_json_with_its_path_as_written(receiver):
    assert deliver(f"http://{receiver.host}/告警 1/a%26b?to=我&x=a%2Bb", alert()) == {"kind": "json"}
    (posted,) = receiver.taken
    assert (posted.path, posted.query, posted.json) == ("/告警 1/a&b", {"to": "我", "x": "a+b"}, alert())


def test_a_receiver_that_is_down_or_quotes_the_request_does_not_show_the_url(receiver):
    receiver.answer = lambda posted: (404, f"Cannot POST {posted.path} {posted.query}")
    failure = deliver(f"http://{receiver.host}/ab/密钥密钥密钥?key=s3cr3t%2Bs3cr3t", alert())["failure"]
    assert failure == "404 Not Found: Cannot POST *** {'key': '***'}."
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        failure = deliver(f"http://127.0.0.1:{unheard.getsockname()[1]}/{TOKEN}", alert())["failure"]
    assert "Connection refused" in failure and TOKEN not in failure


def test_a_reason_shows_no_secret_in_the_form_in_which_it_was_sent(receiver):
    receiver.answer = lambda posted: (401, f"Bad {posted.headers['Authorization']} {urlencode(posted.query)}")
    failure = deliver(f"ntfy+http://:{TOKEN}@{receiver.host}/jobs?auth=s3cr3t!s3cr3t", alert())["failure"]
    assert failure.startswith("401 Unauthorized: Bad Basic *** auth=***&")


@given(st.text("abcXYZ019-_", min_size=6), st.sampled_from(["/{}", "/a/{}.send", "/?k={}&b=1", "/bot1:{}/x"]))
def test_no_token_survives_in_a_reason(token, shape):
    assert token not in without_url(f"bad: [{token}]", "https://example.org" + shape.format(token))


@given(st.text(), st.text(), st.integers(300, 600))
def test_the_text_always_fits_and_names_the_host(message, output, most):
    for render in (wording.body, wording.untagged, wording.fenced):
        text = render(alert(message * 20, output=output * 20), most)
        assert len(text.encode()) <= most and "Host: router" in text
