"""The system's Firefox, which Playwright cannot drive. Marionette, its own protocol, is JSON with a length in front."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager

from tests.support.postgres import skip_outside_ci
from tests.support.waiting import wait_for

_PREFERENCES = {
    "marionette.port": 0,
    # It must call no service of its maker's.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    # Spare processes only cost time.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "browser.newtabpage.enabled": False,
}
_PATIENCE_SECONDS = 60


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.command("NewSession", acceptInsecureCerts=True, timeouts={"implicit": _PATIENCE_SECONDS * 1000})

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)).isdigit():
            length += digit
        return json.loads(self._stream.read(int(length)))

    def command(self, name, /, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{name}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, f"{name} {parameters}: {error['message']}"
        return result.get("value")

    def evaluate(self, expression):
        return self.command("ExecuteScript", script=f"return {expression}", args=[])

    def _find(self, xpath):
        (element,) = self.command("FindElement", using="xpath", value=xpath).values()
        return element

    def click(self, text, within="main"):
        xpath = f"//{within}//*[self::a or self::button or self::label][normalize-space() = '{text}']"
        self.command("ElementClick", id=self._find(xpath))

    def type(self, name, text):
        self.command("ElementSendKeys", id=self._find(f"//*[@name = '{name}']"), text=text)

    def shows(self, text, within="main"):
        def shown():
            return self.evaluate(f"document.querySelector({within!r})?.textContent") or ""

        wait_for(lambda: text in shown(), lambda: f"{text!r} in {shown()!r}")


@contextmanager
def firefox(profile):
    if (program := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        skip_outside_ci("Firefox is not on the PATH")
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}, start_new_session=True) as process:
        try:
            port = profile / "MarionetteActivePort"
            wait_for(lambda: port.exists() and port.read_text(), "Firefox")
            connection = socket.create_connection(("127.0.0.1", int(port.read_text())), 2 * _PATIENCE_SECONDS)
            with connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
