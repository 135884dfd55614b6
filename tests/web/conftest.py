import contextlib

import pytest
from playwright.sync_api import expect, sync_playwright

from support.browser import DESKTOP, chromium, sign_in_link
from support.server import Gpuslice

expect.set_options(timeout=30_000)


# Not for the whole session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium())


@pytest.fixture(scope="module")
def visit(browser):
    """Gives a page that is signed in. Any error of its scripts or its security policy fails."""

    @contextlib.contextmanager
    def signed_in(gs):
        errors = []

        def note(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                errors.append(message.text)

        origin, _, fragment = sign_in_link(gs).partition("/#")
        with browser.new_context(base_url=origin, viewport=DESKTOP, locale="en-US") as context:
            page = context.new_page()
            page.on("pageerror", lambda error: errors.append(error))
            page.on("console", note)
            page.on("request", lambda sent: origin in sent.url or errors.append(sent.url))
            page.goto(f"/#{fragment}")
            page.get_by_role("heading", name="Overview").wait_for()
            yield page
        assert errors == []

    return signed_in


@pytest.fixture
def gs(tmp_path):
    machine = Gpuslice(tmp_path / "home", "A100:1,H100:1:mig,cpu=16,memory=64Gi")
    yield machine
    machine.close()


@pytest.fixture
def page(visit, gs):
    with visit(gs) as signed_in:
        yield signed_in
