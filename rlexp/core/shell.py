"""Command lines, as this system's shells write and read them."""

import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import PurePath

_QUOTED = r"""(?<!\w)(?:'[^']*'|"[^"]*")"""


def command_line(words: Iterable[str | PurePath]) -> str:
    """A command to paste. Forward slashes and double quotes suit every shell on Windows."""
    texts = [word.as_posix() if isinstance(word, PurePath) else word for word in words]
    return " ".join(map(_quote_for_windows if sys.platform == "win32" else shlex.quote, texts))


def _quote_for_windows(word: str) -> str:
    if re.fullmatch(r"[\w+=:./-]+", word):
        return word
    # Backslashes are special only before a quote, the closing one included.
    return '"' + re.sub(r'(\\*)("|\Z)', lambda m: m[1] * 2 + '\\"' * len(m[2]), word) + '"'


def split_words(line: str) -> list[str]:
    """Split at spaces outside quotes. A backslash stays, and so does the apostrophe in Bob's."""
    words = re.findall(rf"(?:{_QUOTED}|\S)+", line)
    return [re.sub(_QUOTED, lambda quoted: quoted[0][1:-1], word) for word in words]
