"""Relative links in the Markdown files lead to files and headings that exist."""

from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.anchors import anchors_plugin

from tests.support.paths import ROOT

MARKDOWN = MarkdownIt().enable("table").use(anchors_plugin, max_level=6)
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def attributes(page, *names):
    nodes = SyntaxTreeNode(MARKDOWN.parse(page.read_text())).walk(include_self=False)
    return [node.attrs[name] for node in nodes for name in names if name in node.attrs]


def broken_links(page):
    broken = []
    for link in attributes(page, "href", "src"):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and unquote(url.fragment) not in attributes(target, "id")):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The Spark's `limits`\n\n[a](#the-sparks-limits) [b](page.md#other) `[c](code.md)`\n\n"
        "| Table |\n| --- |\n| [d](gone.md) [e](https://example.com/page.md) |\n"
    )
    assert broken_links(page) == ["page.md#other", "gone.md"]
