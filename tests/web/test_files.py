"""How the page's files are served."""

from pathlib import Path

SOURCES = Path(__file__).parents[2] / "server/web/page"


def test_every_file_is_served_as_written_and_without_a_key(serve, random_model):
    server = serve("-m", random_model(), "--api-key", "secret")
    assert server.get("/").body == (SOURCES / "index.html").read_bytes()
    for source in SOURCES.iterdir():
        reply = server.get(f"/web/{source.name}")
        assert reply.body == source.read_bytes()
        assert reply.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert [server.get(path).status for path in ("/web/absent.js", "/models")] == [404, 401]


def test_a_file_that_the_browser_has_is_not_sent_again(serve, random_model):
    server = serve("-m", random_model())
    font = "/web/fonts/KaTeX_Main-Regular.woff2"
    reply = server.get(font)
    # The format's header gives the file's length.
    assert (reply.body[:4], int.from_bytes(reply.body[8:12])) == (b"wOF2", len(reply.body))
    known = {"If-None-Match": reply.headers["ETag"]}
    assert [server.get(path, headers=known).status for path in (font, "/web/main.js")] == [304, 200]


def test_no_webui(serve, random_model):
    server = serve("-m", random_model(), "--no-webui")
    assert [server.get(path).status for path in ("/", "/web/main.js", "/models")] == [404, 404, 200]
