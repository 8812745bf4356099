"""The page at /, in headless Chromium. Screenshots are left in pytest's temporary folder."""

import re

from tests.calls.families import FAMILIES
from tests.calls.scripted import scripted
from tests.hub.mock_hub import REPO, running_hub
from tests.web.actions import expect, photograph, send

ANSWER = r"""## Roots of a quadratic

For $ax^2 + bx + c = 0$ with \(a \ne 0\), see [the derivation](http://other.example/roots):

$$
x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}, \qquad \vec{v} = \begin{pmatrix} x_1 \\ x_2 \end{pmatrix}
$$

| Discriminant | Roots | Example, with $a = 1$ throughout |
| --- | ---: | --- |
| **Positive** | 2 | $x^2 - 1$ |
| *Negative* | 0 | `roots(1, 0, 1)` gives complex numbers |

1. Compute the discriminant.
   - It costs $5 or $10 to ask a tutor.
2. Take its root:

```python
def roots(a: float, b: float, c: float):  # Both of them, also where the discriminant is negative.
    d = cmath.sqrt(b**2 - 4 * a * c)
    return {"żółw": (-b + d) / (2 * a), "<b>": (-b - d) / (2 * a)}
```

> Markup stays text: <script>document.title=2</script>"""


def test_chat_under_a_tailscale_name(page, tmp_path):
    """Over plain HTTP, so the browser withholds what it keeps for secure pages."""
    with scripted("qwen-json") as server:
        server.say(FAMILIES["qwen-json"].reply(ANSWER, reasoning="The *formula* will do."))
        page.goto(f"http://spark.tail1234.ts.net:{server.port}")
        assert not page.evaluate("isSecureContext")
        send(page, "How do I <b>solve</b> a quadratic?")
        expect(page.locator(".note")).to_have_text(re.compile(r"tiny · \d+ tokens · [\d.]+ tok/s"))
        expect(page.locator(".question p")).to_have_text("How do I <b>solve</b> a quadratic?")
        expect(page.locator(".answer h2")).to_have_text("Roots of a quadratic")
        expect(page.locator(".answer .katex")).to_have_count(5)
        expect(page.locator(".answer .hl-keyword")).to_have_text(["def", "return"])
        expect(page.locator(".thoughts")).to_be_hidden()
        page.get_by_text("Thoughts").click()
        expect(page.locator(".thoughts em")).to_be_visible()
        assert page.title() == "iskra"
        photograph(page, tmp_path, "chat")
        fonts = page.evaluate("document.fonts.ready.then(all => [...all].map(font => font.status))")
        assert set(fonts) == {"loaded", "unloaded"}

        message = page.get_by_label("Message", exact=True)
        for source, text in [
            (".code", ANSWER.split("```")[1][len("python\n") : -1]),
            (".reply footer", ANSWER),
        ]:
            page.locator(source).get_by_role("button", name="Copy").click()
            message.press("Control+a")
            message.press("Control+v")
            expect(message).to_have_value(text)
    expect(page.locator("#trouble")).to_contain_text("No answer from the server")


def test_a_rebound_name_gets_no_page(page, scripted_server):
    assert page.goto(f"http://spark.ts.net.other.example:{scripted_server.port}").status == 403


def wait_for_port(page, server):
    while str(server.port) not in server.log():
        assert server.process.poll() is None, server.log()
        page.wait_for_timeout(20)


def test_a_question_waits_for_the_download(page, serve, random_model, tmp_path):
    with running_hub() as hub:
        hub.files = {"m-Q8_0.gguf": random_model().read_bytes()}
        hub.faults = ["stall"]
        env = {"LLAMA_CACHE": str(tmp_path), "HF_ENDPOINT": hub.url}
        server = serve("-hf", REPO, "-t", 1, "-n", 4, wait=False, env=env)
        wait_for_port(page, server)
        page.goto(server.url)
        send(page, "Hello")
        for place in (".reply", "#models"):
            expect(page.locator(f"{place} .progress")).to_contain_text("Downloading")
        photograph(page, tmp_path, "download")
        hub.released.set()
        expect(page.locator(".note")).to_contain_text("4 tokens")
        expect(page.locator(".progress:visible")).to_have_count(0)


def test_router_with_a_key_under_a_prefix(page, serve, random_model, tmp_path):
    presets = tmp_path / "models.ini"
    presets.write_text(
        f"[<i>first]\nmodel = {random_model()}\n[second]\nmodel = {random_model('tiny-llama')}\n"
        f"[broken]\nmodel = {tmp_path / 'absent.gguf'}\n"
    )
    flags = ("--api-key", "secret", "--api-prefix", "/a/b", "--temp", 0, "-t", 1, "-c", 32768)
    server = serve("--models-preset", presets, *flags, wait=False, env={"LLAMA_CACHE": str(tmp_path)})
    wait_for_port(page, server)
    page.goto(f"{server.url}/a/b")
    for hint, key in [("needs one", "wrong"), ("refused", " secret ")]:
        expect(page.locator("#key-hint")).to_contain_text(hint)
        page.get_by_label("API key").fill(key)
        page.screenshot(path=tmp_path / "key.png")
        page.get_by_role("button", name="Connect").click()

    first, second, broken = (page.locator("li", has_text=name) for name in ("<i>first", "second", "broken"))
    first.get_by_role("button", name="Load").click()
    expect(first).to_contain_text("MiB in memory")
    broken.get_by_role("button", name="Load").click()
    expect(broken.locator(".error")).to_contain_text("absent.gguf")

    page.get_by_label("Model", exact=True).select_option("second")
    send(page, "Go on for ever.")
    expect(page.locator("#rate")).to_have_text(re.compile(r"^[1-9]"))
    expect(page.locator("#plot polyline")).to_have_count(2)
    expect(second.locator(".state")).to_have_text("loaded")
    page.get_by_role("button", name="Stop").click()
    first.get_by_role("button", name="Unload").click()
    expect(first.locator(".state")).to_have_text("unloaded")
    photograph(page, tmp_path, "models", panel="Models")
    page.reload()
    expect(page.get_by_label("Model", exact=True)).to_have_value("second")


def test_one_model_refuses_reads_and_stops(page, serve, random_model):
    page.goto(serve("-m", random_model(), "--temp", 0, "-t", 1, "-c", 32768).url)
    note = page.locator(".note").last
    too_long = " ab" * 33000
    send(page, too_long)
    expect(page.locator(".reply .error")).to_contain_text("exceeds the available context size")
    assert page.locator(".question p").text_content() == too_long

    send(page, " ab" * 30000)
    expect(page.locator(".reply .progress").last).to_contain_text("Reading the prompt")
    page.get_by_role("button", name="Stop").click()
    expect(note).to_contain_text("stopped · later turns leave this question out")

    send(page, "Go on for ever.")
    expect(note).to_contain_text("tok/s")
    expect(page.locator(".facts")).to_contain_text("1 running")
    page.get_by_role("button", name="New chat").click()
    page.get_by_role("link").click()
    page.get_by_role("button", name="Stop").click()
    expect(note).to_have_text(re.compile("stopped$"))
    expect(page.locator(".facts")).not_to_contain_text("running")

    page.get_by_role("button", name="Retry").last.click()
    expect(note).to_contain_text("tok/s")
    stored = """import('./web/store.js').then(store => store.loadChat(location.hash.slice(1)))
        .then(chat => chat.messages[chat.leaf].content)"""
    while not page.evaluate(stored):
        page.wait_for_timeout(100)
    page.reload()
    expect(note).to_have_text(re.compile("interrupted$"))
    expect(page.locator(".answer").last).not_to_be_empty()
