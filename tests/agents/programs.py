"""The real Codex and Claude Code, set up by the lines of docs/clients.md, in a home of their own.

Only the server's address, and the model's name and context, are changed to those of the scripted server.
"""

import importlib.util
import json
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

import pytest

from tests.calls.scripted import CONTEXT
from tests.support.paths import ROOT
from tests.support.server import HOST, TIMEOUT_SECONDS, Server

CODEX_OFFLINE = [
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "feedback.enabled=false",
    "features.plugins=false",
]
CLAUDE_OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
}


def _bundled(package: str, relative: str) -> Path:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        pytest.skip(f"{package} is not installed")
    return Path(spec.origin).parent / relative


class Agent:
    def __init__(self, server: Server, home: Path, heading: str, program: Path) -> None:
        page = (ROOT / "docs/clients.md").read_text().replace("http://localhost:8080", server.url)
        page = re.sub(r"\blocal\b", "tiny", page).replace("65536", str(CONTEXT))
        section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
        self.blocks = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))  # By language.
        *assignments, name = shlex.split(self.blocks["sh"].replace("\\\n", ""))
        assert name == program.name
        self.program = program
        self.folder = home / "project"
        self.folder.mkdir()
        (home / "tmp").mkdir()
        # What is meant for any other host ends at the server too, which refuses and logs it.
        self.environment = {"HTTP_PROXY": server.url, "HTTPS_PROXY": server.url, "NO_PROXY": HOST}
        self.environment |= {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": "/usr/bin:/bin"}
        self.environment |= dict(assignment.split("=", 1) for assignment in assignments)

    def _run(self, *arguments: str, given: str = "") -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [self.program, *arguments],
            env=self.environment,
            cwd=self.folder,
            input=given,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done


class Codex(Agent):
    def __init__(self, server: Server, home: Path, **catalog_extras: Any) -> None:
        super().__init__(server, home, "Codex CLI", _bundled("codex_cli_bin", "bin/codex"))
        catalog = json.loads(self.blocks["json"])
        catalog["models"][0] |= catalog_extras
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(self.blocks["toml"])
        (home / ".codex/iskra.json").write_text(json.dumps(catalog))

    def ask(self, text: str, resume: bool = False) -> subprocess.CompletedProcess[str]:
        settings = [word for setting in CODEX_OFFLINE for word in ("-c", setting)]
        command = ["exec", *settings, "--skip-git-repo-check", "--sandbox", "workspace-write"]
        return self._run(*command, *(["resume", "--last"] if resume else []), text)


class ClaudeCode(Agent):
    def __init__(self, server: Server, home: Path, **variables: str) -> None:
        super().__init__(server, home, "Claude Code", _bundled("claude_agent_sdk", "_bundled/claude"))
        self.environment |= CLAUDE_OFFLINE | variables

    def ask(self, text: str, resume: bool = False) -> Any:
        command = ["--print", text, "--output-format", "json", "--permission-mode", "acceptEdits"]
        return json.loads(self._run(*command, *(["--continue"] if resume else [])).stdout)

    def paste(self, *blocks: Any) -> Any:
        """Sends one message of these blocks."""
        line = json.dumps({"type": "user", "message": {"role": "user", "content": blocks}})
        command = ["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
        return json.loads(self._run(*command, given=line).stdout.splitlines()[-1])
