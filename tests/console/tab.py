"""One browser tab, with all that it has asked of the server."""

from playwright.sync_api import expect

from tests.support.waiting import wait_for

_REPORT_VIOLATIONS = "addEventListener('securitypolicyviolation', (e) => reportError(new Error(e.violatedDirective)))"
_HURRY = """{
    const later = setTimeout;
    window.setTimeout = (work, ms) => later(work, Math.min(ms, 50));
}"""
# A headless browser never hides a tab by itself.
_HIDE = """(value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


class Tab:
    def __init__(self, page, origin, hurried):
        self.page, self.origin = page, origin
        self.urls, self.faults = [], []
        self._under_way = set()
        self.main = page.locator("main")
        page.add_init_script(_REPORT_VIOLATIONS + (f";{_HURRY}" if hurried else ""))
        page.on("pageerror", lambda error: self._fail(f"page error: {error}"))
        page.on("request", self._asked)
        page.on("requestfinished", lambda request: self._under_way.discard(request))
        page.on("requestfailed", lambda request: self._under_way.discard(request))
        page.on("response", self._answered)

    def _fail(self, fault):
        """The test has failed by now. Closing the page ends its wait at once, and the fixture reports the fault."""
        self.faults.append(fault)
        self.page.close()

    def _asked(self, request):
        self.urls.append(request.url)
        if "/changes?" not in request.url:
            self._under_way.add(request)
        if not request.url.removeprefix("blob:").startswith(self.origin + "/"):
            self._fail(f"outside request: {request.url}")

    def _answered(self, response):
        # A waiting call is rightly refused when its server stops or its token ends.
        if "/changes?" in response.url and response.status == 503:
            return
        if response.status == 403 or response.status >= 500 or (response.status >= 400 and "/api/" not in response.url):
            self._fail(f"{response.status}: {response.url}")

    def calls(self, part=""):
        """The API requests so far. The round trip lets their events arrive first."""
        self.page.evaluate("0")
        return [url for url in self.urls if "/api/" in url and part in url]

    def settle(self):
        """Waits until the page has nothing more to ask, but for its one waiting call."""

        def is_idle():
            before = len(self.calls())
            self.page.wait_for_timeout(60)
            return not self._under_way and len(self.calls()) == before

        wait_for(is_idle, "the page to settle")

    def hold(self, pattern):
        """Keeps back the next request that matches. The function returned waits for it, and gives its route."""
        held = []
        self.page.route(pattern, lambda route: held.append(route), times=1)

        def arrived():
            wait_for(lambda: self.calls() and held, f"a request for {pattern}")
            return held[0]

        return arrived

    def lose_reply(self, pattern):
        """The next request that matches reaches the server, and its reply is lost."""
        self.page.route(pattern, lambda route: (route.fetch(), route.abort()), times=1)

    def go(self, path):
        self.page.goto(f"{self.origin}/#/{path}" if path else self.origin)

    def hide(self, hidden=True):
        self.page.evaluate(_HIDE, hidden)

    def button(self, name, within="main"):
        return self.page.locator(within).get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def confirm(self, name):
        """Press a button, and the one of the same name in its dialog."""
        self.button(name).click()
        self.button(name, "dialog").click()

    def shows(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text)
