"""Chromium on the console of a real edge server. Every tab is watched for what must never happen in any test."""

import os
import shutil
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.tab import Tab

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]
PATIENCE_MS = int(os.environ.get("CONSOLE_PATIENCE_MS", 60_000))
_open = ExitStack()


@cache
def _launch(chromium):
    expect.set_options(timeout=PATIENCE_MS)
    _open.callback(_launch.cache_clear)
    playwright = _open.enter_context(sync_playwright())
    return _open.enter_context(playwright.chromium.launch(executable_path=chromium, args=FLAGS))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    """Playwright keeps an event loop running, under which the tests of other folders could not start their own."""
    try:
        return (yield)
    finally:
        if nextitem is None or nextitem.path.parent != item.path.parent:
            _open.close()


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the PATH")
    return _launch(chromium)


@pytest.fixture
def server(site):
    return site.serve("--profile", "edge")


@pytest.fixture
def open_tab(browser, site, server):
    """Signs in with `role`, if any. `hurried` cuts each of the page's timers short."""
    tabs = []

    def open_tab(path="tasks", role="admin", hurried=False, **options):
        context = browser.new_context(**{"locale": "en-GB", "timezone_id": "UTC", **options})
        context.set_default_timeout(PATIENCE_MS)
        tabs.append(tab := Tab(context.new_page(), server.url, hurried))
        if role:
            tab.page.add_init_script(f"sessionStorage.token ??= {site.token(role)!r}")
        tab.go(path)
        return tab

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
