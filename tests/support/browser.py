"""Opens reports in headless Chromium, cut off from every network."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium_at(path):
    with sync_playwright() as playwright:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield playwright.chromium.launch(executable_path=path, args=[no_names])


@contextmanager
def opened(browser, path, width=1280, **options):
    """The page, once drawn. It fails if the page complains, or asks for anything but itself."""
    viewport = {"width": width, "height": 900}
    with browser.new_context(viewport=viewport, offline=True, **options) as context:
        page, trouble, url = context.new_page(), [], path.as_uri()
        page.on(
            "request",
            lambda request: request.url.split("#")[0] == url or trouble.append(request.url),
        )
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.goto(url)
        wait_until_drawn(page)
        yield page
        assert trouble == []


def wait_until_drawn(page):
    page.wait_for_selector("body[data-ready]", state="attached")
    page.wait_for_selector("figure > svg:empty", state="detached")
