"""A hub on loopback that serves one repository, and can misbehave."""

import hashlib
import json
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "org/model"
PAGE_SIZE = 3

Entry = dict[str, object]


def git_hash(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def in_lfs(name: str) -> bool:
    return name.endswith((".gguf", ".safetensors"))


def etag(name: str, data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() if in_lfs(name) else git_hash(data)


def is_closed(span: str | None) -> bool:
    return span is not None and not span.endswith("-")


class MockHub(ThreadingHTTPServer):
    """It also acts as a proxy, but only for `tunnel_port`, where another mock listens."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.commit = "a" * 40
        self.requests: list[tuple[str, Message]] = []  # Paths and headers.
        self.token: str | None = None  # Demanded if set.
        self.storage: MockHub | None = None  # The mock to which file requests are redirected.
        self.tunnel_port = 0
        # For the next file requests: a status, "cut", "stall", "flip", "pad" or "whole".
        self.faults: list[int | str] = []
        self.header_faults: list[int | str] = []  # The same, for the requests that `peeks` lists.
        self.limited_until = 0.0  # Until this time on the monotonic clock, requests for `limited` get a 429.
        self.limited = "/"
        self.limit_headers: dict[str, str] = {}
        self.edit_entry: Callable[[Entry], Entry] = lambda entry: entry
        self.stalled = threading.Event()
        self.released = threading.Event()

    def downloads(self) -> list[tuple[str, str | None]]:
        """The name and Range header of each request for a file up to its end."""
        return [(name, span) for name, span in self.file_requests() if not is_closed(span)]

    def peeks(self) -> list[tuple[str, str | None]]:
        """Likewise, of each request for a range with two ends, which is how headers are read."""
        return [(name, span) for name, span in self.file_requests() if is_closed(span)]

    def file_requests(self) -> list[tuple[str, str | None]]:
        return [
            (unquote(urlsplit(path).path).split("/", 5)[5], headers["Range"])
            for path, headers in self.requests
            if "/resolve/" in path
        ]

    def entry(self, name: str) -> Entry:
        data = self.files[name]
        entry: Entry = {"type": "file", "path": name, "size": len(data), "oid": git_hash(data)}
        if in_lfs(name):
            entry["lfs"] = {"oid": etag(name, data), "size": len(data), "pointerSize": 134}
        return self.edit_entry(entry)


class Handler(BaseHTTPRequestHandler):
    server: MockHub

    def log_message(self, *_: object, **__: object) -> None:
        pass

    def reply(
        self, status: int, body: bytes = b"", headers: dict[str, str] | None = None, length: int = 0
    ) -> None:
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": str(length or len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            with suppress(OSError):
                self.wfile.write(body)

    def do_GET(self) -> None:
        hub = self.server
        hub.requests.append((self.path, self.headers))
        url = urlsplit(self.path)
        path = unquote(url.path)
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            self.reply(401)
        elif time.monotonic() < hub.limited_until and hub.limited in path:
            self.reply(429, headers=hub.limit_headers)
        elif path == f"/api/models/{REPO}/revision/main":
            self.reply(200, json.dumps({"id": REPO, "sha": hub.commit}).encode())
        elif path == f"/api/models/{REPO}/tree/{hub.commit}":
            self.send_page(path, int(parse_qs(url.query).get("cursor", ["0"])[0]))
        elif path.startswith(f"/{REPO}/resolve/") and (name := path.split("/", 5)[5]) in hub.files:
            if hub.storage:
                self.reply(302, headers={"Location": f"{hub.storage.url}{quote(path)}?Signature=a~b_"})
            else:
                faults = hub.header_faults if is_closed(self.headers["Range"]) else hub.faults
                self.send_file(name, faults.pop(0) if faults else "")
        else:
            self.reply(404)

    do_HEAD = do_GET

    def send_page(self, path: str, first: int) -> None:
        names, end = sorted(self.server.files), first + PAGE_SIZE
        link = {"Link": f'<{self.server.url}{path}?cursor={end}>; rel="next"'} if end < len(names) else {}
        self.reply(200, json.dumps([self.server.entry(name) for name in names[first:end]]).encode(), link)

    def send_file(self, name: str, fault: int | str) -> None:
        if isinstance(fault, int):
            self.reply(fault)
            return
        hub = self.server
        data = hub.files[name]
        headers = {"ETag": f'"{etag(name, data)}"', "X-Repo-Commit": hub.commit}
        span = None if fault == "whole" else self.headers["Range"]
        first, last = (span or "bytes=0-").removeprefix("bytes=").split("-")
        body = data[int(first) : int(last) + 1 if last else None]
        if span:
            headers["Content-Range"] = f"bytes {first}-{int(first) + len(body) - 1}/{len(data)}"
        faulty = {"cut": body[:1000], "stall": body[:1000], "flip": body[::-1], "pad": body * 2}
        sent = faulty.get(fault, body)
        self.reply(206 if span else 200, sent, headers, max(len(body), len(sent)))
        if fault == "stall":
            hub.stalled.set()
            hub.released.wait()

    def do_CONNECT(self) -> None:
        self.server.requests.append((self.path, self.headers))
        self.send_response(200, "Connection established")
        self.end_headers()
        with socket.create_connection(("127.0.0.1", self.server.tunnel_port)) as upstream, suppress(OSError):
            other = {self.connection: upstream, upstream: self.connection}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


@contextmanager
def running_hub(tls: ssl.SSLContext | None = None) -> Iterator[MockHub]:
    with MockHub(tls) as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.released.set()
            hub.shutdown()
