import shutil
from urllib.parse import urlsplit

import pytest

from tests.calls.scripted import scripted

# Every name leads to this machine.
FLAGS = ["--host-resolver-rules=MAP * 127.0.0.1", "--no-proxy-server"]


@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=60_000)
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=FLAGS) as chromium,
    ):
        yield chromium


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, the security policy is broken, or another host is asked."""
    faults = []
    hosts = []

    def check_host(sent):
        hosts.append(urlsplit(sent.url).netloc)
        if hosts[-1] != hosts[0]:
            faults.append(sent.url)

    with browser.new_context(viewport={"width": 1200, "height": 760}) as context:
        context.set_default_timeout(120_000)
        context.on("weberror", lambda thrown: faults.append(thrown.error))
        context.on("console", lambda entry: "Security Policy" in entry.text and faults.append(entry.text))
        context.on("request", check_host)
        yield context.new_page()
    assert faults == []


@pytest.fixture(scope="package")
def scripted_server():
    with scripted("qwen-json") as server:
        yield server
