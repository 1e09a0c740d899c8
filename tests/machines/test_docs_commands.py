"""Every command in the docs can be pasted into bash, zsh and PowerShell."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from cli.harness import REPO

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(rlexp|pip|python3?|pytest) \S")
_QUOTED = re.compile(r"""'[^'"]*'|"[^"$`\\]*\"""")
_SPECIAL = re.compile(r"""[][(){}<|;&#*?$`\\'"]""")


def commands():
    """Those in blocks that name no language, and those in running text."""
    for page in [REPO / "README.md", *sorted(REPO.glob("docs/**/*.md"))]:
        text = page.read_text(encoding="utf-8")
        blocks = [block for language, block in _FENCED.findall(text) if not language]
        inline = re.findall(r"`([^`]+)`", _FENCED.sub("", text).replace("\n", " "))
        for line in [*"".join(blocks).splitlines(), *inline]:
            if _COMMAND.match(line):
                yield page.name, line.strip()


def test_special_characters_stand_in_quotes():
    assert len(found := list(commands())) > 30
    assert [entry for entry in found if _SPECIAL.search(_QUOTED.sub("", entry[1]))] == []


@pytest.mark.slow
@pytest.mark.posix("it starts Python by a Unix path")
@pytest.mark.parametrize("shell", ["bash", "zsh", "pwsh"])
def test_a_real_shell_passes_the_same_words(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    lines = sorted({line.partition(" >")[0] for _, line in commands()})
    (tmp_path / "show.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    show = f"{'& ' * (shell == 'pwsh')}'{sys.executable}' -IS show.py"
    script = "\n".join(f"{show} {line}" for line in lines)
    printed = subprocess.check_output([shell, "-c", script], cwd=tmp_path, text=True)
    assert list(map(json.loads, printed.splitlines())) == list(map(shlex.split, lines))
