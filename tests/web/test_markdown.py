"""What a reply's text becomes. The `page` fixture fails on any request that it causes to another host."""

import random
import re
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

# Each text is shown in pieces of `step` characters, as a stream brings it.
RENDER = """async ([texts, step]) => {
  const { MarkdownView } = await import("./web/markdown.js");
  return texts.map((text) => {
    const view = new MarkdownView(document.createElement("div"));
    document.getElementById("turns").append(view.node);
    for (let end = step; end < text.length; end += step) view.show(text.slice(0, end));
    view.show(text);
    return view.node.innerHTML;
  });
}"""
PROSE = [
    "word",
    " ",
    " ",
    "\n",
    "\n\n",
    "\r\n",
    "*",
    "**",
    "~~",
    "`",
    "# ",
    "- ",
    "7. ",
    "> ",
    "  ",
    "---",
    "&amp;",
]
PROSE += ["| a | b |\n|--|-:|\n", "|", "\n```\n", "<b>", "\\*", "é😀字"]
MATHS = ["$", "$$", "\n$$\n", "\\(", "\\)", "\\[", "\\]", "x^2", "\\vec{v}", "\\pmb{a}", "{", "<br>"]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.parts = [], [], []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.parts.append((self.tags[-1], text))

    def within(self, tag):
        return [text.strip() for last, text in self.parts if last == tag]


@pytest.fixture
def render(page, scripted_server):
    page.goto(scripted_server.url)
    return lambda texts, step=10**9: page.evaluate(RENDER, [texts, step])


def random_texts(pieces, count):
    rng = random.Random(1)
    return ["".join(rng.choices(pieces, k=rng.randint(1, 25))) for _ in range(count)]


def test_structure_and_text_are_those_of_markdown_it_py(render):
    def outline(html):
        parsed = Parsed(re.sub("<figcaption>.*?</figcaption>", "", html))
        text = "".join(text for _, text in parsed.parts)
        own = {"div", "figure"}
        return [tag for tag in parsed.tags if tag not in own], "".join(text.split())

    reference = MarkdownIt("js-default", {"breaks": True})
    texts = random_texts(PROSE, 300)
    for text, html in zip(texts, render(texts), strict=True):
        assert outline(html) == outline(reference.render(text)), text


def test_a_stream_ends_as_the_whole_text_does(render):
    texts = random_texts([*PROSE, *MATHS, "[a]", "\n[a]: http://other.example\n"], 200)
    assert render(texts, step=3) == render(texts)


def test_what_is_a_formula(render):
    formulas = {
        r"$a_1 * b_2$, \(c\) and the $n$th": ["a_1 * b_2", "c", "n"],
        "So:\n$$\na\n=\n- b\n$$\nthen": ["a\n=\n- b"],
        "1. Item\n   \\[\n   a \\\\\n   + b\n   \\]": ["a \\\\\n+ b"],
        "$$a$$ and $$b$$": ["a", "b"],
        "```math\nx\n```": ["x"],
        r"$\$5 + x$": [r"\$5 + x"],
        "From $5 to $10, or $5-$10 in $HOME/$USER": [],
        r"\$a\$, `$b$`, $5 for `$c`": [],
        "```sh\n$$\na\n$$\n```": [],
        "$$ never closed": [],
    }
    assert [Parsed(html).within("annotation") for html in render(list(formulas))] == list(formulas.values())
    assert Parsed(*render([r"$\frac{1$"])).within("code") == [r"\frac{1"]


def test_output_neither_runs_nor_fetches(page, render, scripted_server):
    other = f"http://other.example:{scripted_server.port}/health"
    shapes = [
        "[a](URL)",
        "![a](URL)",
        "<URL>",
        "URL",
        '<img src="URL" onerror="document.title=1">',
        "[a]\n\n[a]: URL",
    ]
    shapes += [r"$\href{URL}{a}$", r"$\includegraphics{URL}$", r"$\htmlStyle{background:url(URL)}{a}$"]
    shapes += ["```html\n<script src='URL'></script>\n```", "```<iframe/src=URL>\na\n```"]
    addresses = [other, "javascript:alert(1)", "data:text/html,a", "models", f"{scripted_server.url}/models"]
    parsed = Parsed("".join(render([shape.replace("URL", url) for shape in shapes for url in addresses])))
    assert not {"img", "script", "iframe", "object", "embed", "link", "style", "form"} & set(parsed.tags)
    assert not [name for name, _ in parsed.attributes if name.startswith("on") or "src" in name]
    assert {value for name, value in parsed.attributes if "href" in name} == {other}
    assert not [value for name, value in parsed.attributes if name == "style" and "url" in value]
    assert parsed.attributes.count(("rel", "noopener noreferrer")) == parsed.tags.count("a")
    assert page.title() == "iskra"
