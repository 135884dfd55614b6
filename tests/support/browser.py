"""The dashboard in real Chromium."""

import shutil

from support import ROOT, need

AXE = ROOT / "web/node_modules/axe-core/axe.min.js"
RUN_AXE = """async (options) => (await axe.run(options)).violations.flatMap(
    ({id, nodes}) => nodes.map(({html, failureSummary}) => `${id}: ${html} ${failureSummary}`))"""
DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 360, "height": 740}


def chromium():
    path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    need(path, "Chromium")
    need(AXE.exists(), "the dashboard's packages")
    return path


def sign_in_link(gs):
    link = gs.json("ui", "--no-browser")
    return f"{link['origin']}/#signin={link['code']}"


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def choose(scope, title):
    scope.get_by_role("radio", name=title).check()


def fill(scope, **values):
    for label, value in values.items():
        field(scope, label.replace("_", " ")).fill(value)


def go(page, path):
    """As the Back button would, which is quicker than loading the page again."""
    page.evaluate(
        "path => { history.pushState(null, '', path); dispatchEvent(new Event('popstate')) }", path
    )


def flaws(page):
    """What axe-core finds in both themes, and whether the page is wider than a phone."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = []
    for theme, rules in ("dark", {"runOnly": ["color-contrast"]}), ("light", {}):
        page.emulate_media(color_scheme=theme)
        page.locator(f"html[data-theme={theme}]").wait_for()
        options = rules | {"resultTypes": ["violations"]}
        found += [f"{theme}: {flaw}" for flaw in page.evaluate(RUN_AXE, options)]
    page.set_viewport_size(PHONE)
    if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
        found.append("it is wider than a phone")
    page.set_viewport_size(DESKTOP)
    return found
