"""Turn QingLong 2's notification channels into alert URLs.

The panel has one channel in its settings, and its scripts read others from variables. Both have the same fields.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple
from urllib.parse import quote, urlencode

from qinglong.model.errors import InputError
from qinglong.model.shapes import Json
from qinglong.model.text import one_line
from qinglong.model.variables import check_variable
from qinglong.sources.plan import EntryKind, Plan, plain_variable

_ADD_ONE = "it has no built-in kind of alert URL. Add another with 'qinglong alerts add NAME'."
# Each of these turns on a channel that has no kind here.
_OTHER_CHANNELS = (
    "QYWX_AM", "IGOT_PUSH_KEY", "GOBOT_URL", "DEER_KEY", "CHAT_URL", "AIBOTK_KEY", "SMTP_EMAIL", "PUSHME_KEY",
    "WEBHOOK_URL", "CHRONOCAT_URL", "QMSG_KEY", "WE_PLUS_BOT_TOKEN", "WXPUSHER_APP_TOKEN",
)  # fmt: skip


class _Channel(NamedTuple):
    kind: str
    #: What the panel's settings call it.
    types: tuple[str, ...]
    #: Takes the fields' values, in order.
    url: Callable[..., str]
    #: Each field's name in the settings, and as a variable. The first `required` must be set.
    fields: dict[str, str]
    required: int = 1


def _query(**values: str) -> str:
    return urlencode({name: value for name, value in values.items() if value})


def _host(given: str, default: str) -> str:
    host = given.rstrip("/") or default
    return host if "://" in host else f"https://{host}"


def _bark(key: str, sound: str, group: str, level: str) -> str:
    url = key if "://" in key else f"https://api.day.app/{key}"
    query = _query(sound=sound, group=group, level=level)
    return url + (("&" if "?" in url else "?") + query if query else "")


def _telegram(token: str, chat: str, host: str) -> str:
    return f"{_host(host, 'api.telegram.org')}/bot{token}/sendMessage?{_query(chat_id=chat)}"


def _dingtalk(token: str, secret: str) -> str:
    return f"https://oapi.dingtalk.com/robot/send?{_query(access_token=token, secret=secret)}"


def _wecom(key: str, host: str) -> str:
    return f"{_host(host, 'qyapi.weixin.qq.com')}/cgi-bin/webhook/send?{_query(key=key)}"


def _feishu(key: str, secret: str) -> str:
    url = key if "://" in key else f"https://open.feishu.cn/open-apis/bot/v2/hook/{key}"
    return f"{url}?{_query(secret=secret)}" if secret else url


def _serverchan(key: str) -> str:
    if user := re.match(r"(?i)sctp([0-9]+)t", key):
        return f"https://{user[1]}.push.ft07.com/send/{key}.send"
    return f"https://sctapi.ftqq.com/{key}.send"


def _pushplus(token: str, topic: str, channel: str) -> str:
    return f"https://www.pushplus.plus/send?{_query(token=token, topic=topic, channel=channel)}"


def _gotify(host: str, token: str, priority: str) -> str:
    # The panel's stock priority is 0, at which a phone makes no sound.
    chosen = priority if re.fullmatch("[1-9][0-9]?", priority) else ""
    return f"{_host(host, '')}/message?{_query(token=token, priority=chosen)}"


def _ntfy(topic: str, host: str, token: str, user: str, password: str) -> str:
    scheme, _, place = _host(host, "ntfy.sh").partition("://")
    user, password = ("", token) if token else (user, password)
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if password else ""
    return f"{scheme}://{login}{place}/{topic}"


_CHANNELS = (
    _Channel(
        kind="bark",
        types=("bark",),
        url=_bark,
        fields={
            "barkPush": "BARK_PUSH",
            "barkSound": "BARK_SOUND",
            "barkGroup": "BARK_GROUP",
            "barkLevel": "BARK_LEVEL",
        },
    ),
    _Channel(
        kind="telegram",
        types=("telegramBot",),
        url=_telegram,
        fields={
            "telegramBotToken": "TG_BOT_TOKEN",
            "telegramBotUserId": "TG_USER_ID",
            "telegramBotApiHost": "TG_API_HOST",
        },
        required=2,
    ),
    _Channel(
        kind="dingtalk",
        types=("dingtalkBot",),
        url=_dingtalk,
        fields={"dingtalkBotToken": "DD_BOT_TOKEN", "dingtalkBotSecret": "DD_BOT_SECRET"},
    ),
    _Channel(
        kind="wecom",
        types=("weWorkBot",),
        url=_wecom,
        fields={"weWorkBotKey": "QYWX_KEY", "weWorkOrigin": "QYWX_ORIGIN"},
    ),
    _Channel(
        kind="feishu", types=("lark", "feishu"), url=_feishu, fields={"larkKey": "FSKEY", "larkSecret": "FSSECRET"}
    ),
    _Channel(kind="serverchan", types=("serverChan",), url=_serverchan, fields={"serverChanKey": "PUSH_KEY"}),
    _Channel(
        kind="pushplus",
        types=("pushPlus",),
        url=_pushplus,
        fields={
            "pushPlusToken": "PUSH_PLUS_TOKEN",
            "pushPlusUser": "PUSH_PLUS_USER",
            "pushplusChannel": "PUSH_PLUS_CHANNEL",
        },
    ),
    _Channel(
        kind="gotify",
        types=("gotify",),
        url=_gotify,
        fields={"gotifyUrl": "GOTIFY_URL", "gotifyToken": "GOTIFY_TOKEN", "gotifyPriority": "GOTIFY_PRIORITY"},
        required=2,
    ),
    _Channel(
        kind="ntfy",
        types=("ntfy",),
        url=_ntfy,
        fields={
            "ntfyTopic": "NTFY_TOPIC",
            "ntfyUrl": "NTFY_URL",
            "ntfyToken": "NTFY_TOKEN",
            "ntfyUsername": "NTFY_USERNAME",
            "ntfyPassword": "NTFY_PASSWORD",
        },
    ),
)


def read_channels(settings: Json, variables: Mapping[str, str], plan: Plan) -> None:
    """One URL for each kind. Where both have that kind, the panel's settings win."""
    chosen = str(settings.get("type") or "")
    if chosen not in ("", "closed") and not any(chosen in channel.types for channel in _CHANNELS):
        plan.leave(EntryKind.OTHER, f"the panel's notification channel {one_line(chosen, 40)}", _ADD_ONE)
    for channel in _CHANNELS:
        first_variable = next(iter(channel.fields.values()))
        if chosen in channel.types:
            source = f"the panel's notification channel {chosen}"
            values = [str(settings.get(field) or "").strip() for field in channel.fields]
            has_proxy = bool(settings.get("telegramBotProxyHost"))
        elif variables.get(first_variable):
            source = f"the notification channel in {first_variable}"
            values = [variables.get(name, "").strip() for name in channel.fields.values()]
            has_proxy = bool(variables.get("TG_PROXY_HOST"))
        else:
            continue
        try:
            _add(channel, source, values, has_proxy and channel.kind == "telegram", plan)
        except InputError as error:
            plan.leave(EntryKind.OTHER, source, error.message)
    for name in filter(variables.get, _OTHER_CHANNELS):
        plan.leave(EntryKind.OTHER, f"the notification channel in {name}", _ADD_ONE)


def _add(channel: _Channel, source: str, values: list[str], has_proxy: bool, plan: Plan) -> None:
    from qinglong.alerts.kinds import url_problem

    if not all(values[: channel.required]):
        raise InputError("its settings are incomplete.")
    name, url = f"ALERT_{channel.kind.upper()}", f"{channel.kind}+{channel.url(*values)}"
    check_variable(name, url)
    if problem := url_problem(url):
        raise InputError(problem)
    if any(variable.name == name for variable in plan.variables):
        raise InputError(f"a variable has the name {name}. Add the channel with 'qinglong alerts add NAME'.")
    notes = [f"a default alert URL of the project. Nothing was sent: try it with 'qinglong alerts test {name}'."]
    if has_proxy:
        notes.append("its proxy is not carried. Set HTTPS_PROXY for the service.")
    plan.alert_urls.append(plain_variable(source, name, url)._replace(notes=tuple(notes)))
