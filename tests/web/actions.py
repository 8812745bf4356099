"""What a user does on the page."""

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from playwright.sync_api import Page

expect = pytest.importorskip("playwright.sync_api").expect

LOOKS = {"light": (1280, 1000), "dark": (1280, 1000), "light-phone": (360, 760), "dark-phone": (360, 760)}


def send(page: "Page", text: str) -> None:
    expect(page.locator("#model option")).not_to_have_count(0)
    expect(page.locator("#send")).to_have_text("Send")
    page.get_by_label("Message", exact=True).fill(text)
    page.get_by_label("Message", exact=True).press("Enter")


def photograph(page: "Page", folder: Path, name: str, panel: str = "") -> None:
    """In each look, where nothing may stick out at the side. A phone shows `panel` in place of the chat."""
    for look, (width, height) in LOOKS.items():
        page.emulate_media(color_scheme="dark" if "dark" in look else "light")
        page.set_viewport_size({"width": width, "height": height})
        if panel and look == "light-phone":
            page.get_by_role("button", name=panel, exact=True).click()
        page.screenshot(path=folder / f"{name}-{look}.png")
        for node in page.locator("html, #scroller, nav, aside, dialog").all():
            assert node.evaluate("node => node.scrollWidth <= node.clientWidth")
    page.set_viewport_size({"width": 1200, "height": 760})
