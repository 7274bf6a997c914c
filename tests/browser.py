"""The live page's server, and a real browser on it."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

CONFIG = "input: [32, 32, 3]\nlayers:\n  - conv: {filters: 8, kernel: 5, padding: valid}\n"
needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
expect.set_options(timeout=60_000)


@contextmanager
def serving(model):
    command = [sys.executable, "-m", "builder", "explore", model, "--no-open"]
    # The page's library changes its ways under pytest, which it knows by this variable.
    environment = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment
    ) as server:
        try:
            yield server.stdout.readline().strip(), server
        finally:
            server.send_signal(signal.SIGINT)
            errors = server.stderr.read()
    assert (server.returncode, errors) == (0, "")


@contextmanager
def opened(address, *, may_lose_server=False):
    complaints, requests = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_context().new_page()
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.on("websocket", lambda socket: requests.append(socket.url))
        visit(page, address)
        yield page
    unexpected = [each for each in complaints if not (may_lose_server and is_about_the_network(each))]
    assert not unexpected, unexpected
    assert {urlsplit(url).netloc for url in requests if not url.startswith(("data:", "blob:"))} == {
        urlsplit(address).netloc
    }


def replace_text(page, text):
    page.locator(".cm-content").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def is_about_the_network(complaint):
    return "net::ERR" in complaint or "WebSocket" in complaint or "Failed to load resource" in complaint


def visit(page, address):
    page.goto(address)
    page.wait_for_selector("body[data-started]")


def on_screen(page):
    return page.evaluate("getElement(document.querySelector('.nicegui-codemirror')).editor.state.doc.toString()")


def type_at_the_end(page, text):
    page.locator(".cm-content").click()
    page.keyboard.press("Control+End")
    page.keyboard.type(text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()
