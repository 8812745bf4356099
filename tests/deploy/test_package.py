"""`tools/dev package`, on the binary that is already built."""

import os
import re
from pathlib import Path

import pytest

from tests.api.calls import complete, texts
from tests.deploy.packages import launcher, unpacked_package
from tests.support.dev import tool
from tests.support.paths import built


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return unpacked_package(
        tmp_path_factory.mktemp("package"), ISKRA_BIN=str(built("server/iskra").parents[1])
    )


def test_it_serves_from_anywhere_with_an_empty_environment(package, serve, random_model, tmp_path):
    # As in the image, which starts it through a link.
    (tmp_path / "llama-server").symlink_to(package / "bin/iskra")
    program = launcher(tmp_path / "start", tmp_path / "llama-server")
    server = serve("-m", random_model(), program=program, cwd="/")
    assert texts(complete(server, " ab cd")) == texts(complete(serve("-m", random_model()), " ab cd"))

    assert Path(f"/proc/{server.process.pid}/environ").read_bytes() == b""
    mapped = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert os.environ["ISKRA_ENV"] not in mapped
    assert all(str(library) in mapped for library in (package / "lib").iterdir())


def test_it_asks_the_system_for_glibc_alone(package):
    files = [package / "bin/iskra", *(package / "lib").iterdir()]
    needed = set(re.findall(r"NEEDED.*\[(.*)\]", tool("readelf", "--dynamic", *files)))
    foreign = needed - {file.name for file in files}
    assert all(re.match(r"ld-linux|lib(c|m|dl|rt|pthread)\.so", name) for name in foreign), foreign


def test_it_holds_the_licences_and_the_manual(package):
    for name, words in {
        "cpp-httplib": "Permission is hereby granted",
        "cuda": "eula",
        "fmt": "Permission is hereby granted",
        "highlight.js": "BSD 3-Clause License",
        "katex": "Khan Academy",
        "libabseil": "Apache License",
        "markdown-it": "Vitaly Puzrin",
        "libgcc": "GNU GENERAL PUBLIC LICENSE",
        "libhwy": "Apache License",
        "libstdcxx": "RUNTIME LIBRARY EXCEPTION",
        "libutf8proc": "Permission is hereby granted",
        "nlohmann_json": "Permission is hereby granted",
        "openssl": "Apache License",
        "pcre2": "Redistribution and use",
        "prometheus-cpp": "Permission is hereby granted",
        "spdlog": "Permission is hereby granted",
        "xgrammar": "Kazuho Oku",
    }.items():
        assert any(words in text.read_text() for text in (package / "licenses" / name).iterdir()), name
    assert (package / "docs/deployment.md").is_file()
    assert (package / "configs/dgx-spark.ini").is_file()
