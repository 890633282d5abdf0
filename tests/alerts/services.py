"""Stand-ins for the built-in services. Each checks a request as the service does, and returns its reply and the text
that a reader would see, which is None if it refused."""

import hashlib
import hmac
import html
import re
import time
from base64 import b64encode

TOKEN, SECRET = "Tok3nTok3nTok3nTok3n22", "SECsigningsigning"


def _signed(key, text):
    return b64encode(hmac.new(key.encode(), text.encode(), hashlib.sha256).digest()).decode()


def slack(posted):
    if posted.path != f"/services/T0/B0/{TOKEN}":
        return 403, "invalid_token", None
    text = posted.json["text"]
    assert "<" not in text and posted.json["mrkdwn"] is False and len(html.unescape(text)) <= 4000
    return 200, "ok", html.unescape(text)


def discord(posted):
    if posted.path != f"/api/webhooks/1/{TOKEN}":
        return 401, {"message": "Invalid Webhook Token", "code": 50027}, None
    content = posted.json["content"]
    assert len(content) <= 2000 and posted.json["allowed_mentions"] == {"parse": []}
    assert posted.query == {"wait": "true", "thread_id": "7"}
    return 200, {"id": "1"}, _code_block(content)


def _code_block(markdown):
    before, code, after = markdown.split("```")
    assert before == after == ""
    return code


def telegram(posted):
    if posted.path != f"/bot12:{TOKEN}/sendMessage":
        return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}, None
    fields = posted.json | posted.query
    units = fields["text"].encode("utf-16-le")
    code = [units[2 * each["offset"] :][: 2 * each["length"]].decode("utf-16-le") for each in fields["entities"]]
    assert code == re.findall(r"@\w+", fields["text"], re.ASCII)
    assert fields["chat_id"] == "-100" and "parse_mode" not in fields and len(units) <= 2 * 4096
    return 200, {"ok": True, "result": {}}, fields["text"]


def dingtalk(posted):
    if posted.query["access_token"] != TOKEN:
        return 200, {"errcode": 300005, "errmsg": "token is not exist"}, None
    stamp = posted.query["timestamp"]
    assert abs(int(stamp) / 1000 - time.time()) < 3600 and posted.query["sign"] == _signed(SECRET, f"{stamp}\n{SECRET}")
    assert posted.json["msgtype"] == "text" and "at" not in posted.json and len(posted.content) <= 20000
    return 200, {"errcode": 0, "errmsg": "ok"}, posted.json["text"]["content"]


def wecom(posted):
    if posted.query["key"] != TOKEN:
        return 200, {"errcode": 93000, "errmsg": "invalid webhook url"}, None
    text = posted.json["text"]["content"]
    assert posted.json["msgtype"] == "text" and len(text.encode()) <= 2048 and not re.search("<@|<a ", text)
    return 200, {"errcode": 0, "errmsg": "ok"}, text


def feishu(posted):
    if posted.path != f"/open-apis/bot/v2/hook/{TOKEN}":
        return 200, {"code": 19001, "msg": "param invalid: incoming webhook access token invalid"}, None
    stamp, text = posted.json["timestamp"], posted.json["content"]["text"]
    assert abs(int(stamp) - time.time()) < 3600 and posted.json["sign"] == _signed(f"{stamp}\n{SECRET}", "")
    assert posted.json["msg_type"] == "text" and len(posted.content) <= 20000 and not re.search(r"<at |\]\(", text)
    return 200, {"code": 0, "msg": "success", "data": {}}, text


def bark(posted):
    _, key, *in_path = posted.path.split("/")
    if key != TOKEN:
        return 400, {"code": 400, "message": f"failed to get device token: failed to get [{key}] from database"}, None
    assert len(posted.content) < 3900 and posted.query == {"group": "家里"}
    return 200, {"code": 200, "message": "success"}, "\n".join(in_path or [posted.json["title"], posted.json["body"]])


def ntfy(posted):
    if posted.headers["Authorization"] != "Basic " + b64encode(f":{TOKEN}".encode()).decode():
        return 403, {"code": 40301, "http": 403, "error": "forbidden"}, None
    assert posted.path == "/topic" and len(posted.content) < 4096
    return 200, {"id": "1", "event": "message"}, f"{posted.query['title']}\n{posted.content.decode()}"


def gotify(posted):
    if posted.query["token"] != TOKEN:
        return 401, {"error": "Unauthorized", "errorCode": 401, "errorDescription": "provide a valid token"}, None
    assert posted.path == "/gotify/message" and posted.json["priority"] >= 4
    return 200, {"id": 1}, f"{posted.json['title']}\n{posted.json['message']}"


def serverchan(posted):
    if posted.path != f"/{TOKEN}.send":
        return 200, {"code": 40001, "message": "[AUTH]错误的Key"}, None
    fields = posted.json | posted.query
    assert len(fields["title"]) <= 32 and len(fields["short"]) <= 64 and len(fields["desp"].encode()) <= 32768
    return 200, {"code": 0, "message": ""}, _code_block(fields["desp"])


def pushplus(posted):
    fields = posted.json | posted.query
    if posted.json["token"] != TOKEN:
        return 200, {"code": 903, "msg": "无效的用户token"}, None
    assert fields["template"] == "txt" and len(fields["title"]) <= 100 and len(fields["content"]) <= 20000
    return 200, {"code": 200, "msg": "请求成功"}, f"{fields['title']}\n{fields['content']}"


def healthchecks(posted):
    if posted.path.split("/")[1] != TOKEN:
        return 200, "OK (not found)", None
    assert len(posted.content) <= 10000
    return 200, "OK", posted.content.decode()


#: Each with the URL as a user has it, and the words in which it refuses a wrong token.
SERVICES = {
    "slack": (slack, "hooks.slack.com/services/T0/B0/{}", "invalid_token"),
    "discord": (discord, "discord.com/api/webhooks/1/{}?thread_id=7", "Invalid Webhook Token"),
    "telegram": (telegram, "api.telegram.org/bot12:{}/sendMessage?chat_id=-100&text=hi", "Unauthorized"),
    "dingtalk": (dingtalk, f"oapi.dingtalk.com/robot/send?access_token={{}}&secret={SECRET}", "token is not exist"),
    "wecom": (wecom, "qyapi.weixin.qq.com/cgi-bin/webhook/send?key={}", "93000 invalid webhook url"),
    "feishu": (feishu, f"open.feishu.cn/open-apis/bot/v2/hook/{{}}?secret={SECRET}", "access token invalid"),
    "bark": (bark, "api.day.app/{}/这里改成你自己的推送内容?group=家里", "failed to get device token"),
    "ntfy": (ntfy, ":{}@ntfy.sh/topic", "forbidden"),
    "gotify": (gotify, "push.example.org/gotify?token={}", "provide a valid token"),
    "serverchan": (serverchan, "sctapi.ftqq.com/{}.send?title=messagetitle", "错误的Key"),
    "pushplus": (pushplus, "www.pushplus.plus/send?token={}&title=XXX&content=XXX&template=html", "无效的用户token"),
    "healthchecks": (healthchecks, "hc-ping.com/{}", "not found"),
}


def stand_in(receiver, kind, token=TOKEN):
    """The URL that leads to the service's stand-in, and the list of what its reader sees."""
    service, address, _ = SERVICES[kind]
    seen = []

    def answer(posted):
        status, reply, text = service(posted)
        seen.extend([text.replace("\u200b", "")] if text else [])
        return status, reply

    receiver.answer = answer
    return f"{kind}+http://" + re.sub(r"[^/@]+(?=/)", receiver.host, address.format(token), count=1), seen
