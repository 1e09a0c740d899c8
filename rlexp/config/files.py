"""Where config files live: the user's folders first, then rlexp's own."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from rlexp.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKOUT = _PACKAGE.parent / "conf"  # an editable install also holds a copy, which goes stale
BUILT_IN = _CHECKOUT if (_CHECKOUT / "preset" / "textbook.yaml").exists() else _PACKAGE / "conf"
GROUPS = ("algo", "env", "network", "device", "preset", "experiment")


class ConfigFiles:
    def __init__(self, extra_folders: Iterable[Path] = ()) -> None:
        extra_folders = [folder.resolve() for folder in extra_folders]
        for folder in extra_folders:
            if not folder.is_dir():
                raise UserError(f"--config-dir: there is no folder {folder}.")
        folders = [*extra_folders, Path("conf").resolve(), BUILT_IN]
        self.folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
        self._read: dict[str, dict[str, Any]] = {}

    def options(self, group: str) -> list[str]:
        return sorted({path.stem for f in self.folders for path in (f / group).glob("*.yaml")})

    def read(self, name: str) -> dict[str, Any]:
        """A file's content as it was when first read, or nothing if there is no such file."""
        if name not in self._read:
            found = [path for f in self.folders if (path := f / f"{name}.yaml").exists()]
            content: Any = OmegaConf.to_container(OmegaConf.load(found[0])) if found else {}
            self._read[name] = content
        return self._read[name]
