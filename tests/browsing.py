"""Opening pages in a real Chromium that can reach nothing but the page's own file."""

import shutil
from contextlib import contextmanager

_NAMES = ("chromium", "chromium-browser", "google-chrome", "chrome")
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


def chromium_path():
    return next(filter(None, map(shutil.which, _NAMES)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=_FLAGS)


@contextmanager
def opened(browser, path, width=1200, **options):
    """The tab, and a list of all that the page did wrong: requests, dialogs and console errors."""
    faults = []

    def admit(route):
        if route.request.url == path.as_uri():
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    with browser.new_context(viewport={"width": width, "height": 900}, **options) as context:
        context.route("**/*", admit)
        tab = context.new_page()
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("console", lambda message: faults.append(message.text))
        tab.goto(path.as_uri())
        yield tab, faults
