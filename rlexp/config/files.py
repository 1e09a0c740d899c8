"""Where config files live: the user's folders, then rlexp's own, then hydra.searchpath."""

import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlexp.core.plugins import import_module
from rlexp.errors import UserError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
_CHECKOUT = _PACKAGE.parent / "conf"  # an editable install also holds a copy, which goes stale
BUILT_IN = _CHECKOUT if (_CHECKOUT / "preset" / "textbook.yaml").exists() else _PACKAGE / "conf"
GROUPS = ("algo", "env", "network", "device", "preset", "experiment")


def load_yaml(path: Path) -> tuple[DictConfig, str]:
    """The file's content, and its text."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        stream = io.StringIO(text)
        stream.name = path.name
        content = OmegaConf.load(stream)
    except UnicodeDecodeError:
        raise UserError(f"{path} isn't UTF-8. Save it as UTF-8.") from None
    except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Can't read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, DictConfig):
        raise UserError(f"{path} should hold keys and values, not a list.")
    return content, text


def _searched_folder(entry: object) -> Path:
    """One entry of hydra.searchpath: file://folder, pkg://package or a plain path."""
    scheme, _, place = str(entry).rpartition("://")
    if scheme == "pkg":
        places = getattr(import_module(place.replace("/", ".")), "__path__", [])
    else:
        places = [place] if scheme in ("file", "") else []
    for folder in filter(Path.is_dir, map(Path, places)):
        return folder.resolve()
    hint = "" if scheme in ("file", "") else " Write file://PATH or pkg://PACKAGE."
    raise UserError(f"hydra.searchpath: there is no folder {entry}.{hint}")


class ConfigFiles:
    def __init__(self, extra_folders: Iterable[Path] = (), searchpath: Iterable = ()) -> None:
        extra_folders = [folder.resolve() for folder in extra_folders]
        for folder in extra_folders:
            if not folder.is_dir():
                raise UserError(f"--config-dir: there is no folder {folder}.")
        folders = [*extra_folders, Path("conf").resolve(), BUILT_IN]
        folders += map(_searched_folder, searchpath)
        self.folders = [folder for folder in dict.fromkeys(folders) if folder.is_dir()]
        self._read: dict[str, dict[str, Any]] = {}

    def options(self, group: str) -> list[str]:
        return sorted({path.stem for f in self.folders for path in (f / group).glob("*.yaml")})

    def require(self, group: str, name: object) -> None:
        if name not in (options := self.options(group)):
            text = "null" if name is None else str(name)
            hint = suggest(text, options)
            if group == "device":  # the nearest to gpu is cpu
                hint = f"Choose from: {', '.join(options)}."
            elif group == "env" and re.search(r"-v\d+$", text):
                hint = f"For a Gymnasium id, write env=gym env.id={text}"
            elif any((folder / group / f"{text}.yml").exists() for folder in self.folders):
                hint = f"Rename {text}.yml to {text}.yaml."
            raise UserError(f"There is no {group} {text}. {hint}")

    def read(self, name: str) -> dict[str, Any]:
        """A file's content as it was when first read, or nothing if there is no such file."""
        if name not in self._read:
            found = [path for f in self.folders if (path := f / f"{name}.yaml").exists()]
            content: Any = OmegaConf.to_container(load_yaml(found[0])[0]) if found else {}
            self._read[name] = content
        return self._read[name]
