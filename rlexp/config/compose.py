"""Composes the config groups with Hydra, and lays the user's values on top."""

import copy
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra import version

# Hydra's public way to a loader is one global, which the program that calls rlexp may be using.
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rlexp.config import hydra_keys
from rlexp.config.arguments import is_for_hydra, key_of
from rlexp.config.classes import is_a_class, stand_in
from rlexp.config.files import BUILT_IN, GROUPS, ConfigFiles
from rlexp.config.source import ConfSource
from rlexp.errors import UserError, require_extra, suggest

_ROOT = "rlexp_config"  # conf/config.yaml, under a name that a user's conf folder won't shadow
SWEEP_KEYS = ("workers", "cases", "report", "max_seeds", "first_seed")
SEARCH_KEYS = ("trials", "tune", "search")
_ANY_ID = ("gym", "atari", "minatar")


@dataclass(frozen=True)
class Composed:
    """What the config files and the user say. Presets and defaults are still to come."""

    values: dict[str, Any]
    files: ConfigFiles
    asked: dict[str, Any]  # the part of `values` that must have an effect
    typed: dict[str, Any]  # the part that was typed on the command line
    base: dict[str, Any] | None  # the config of the earlier run that `--config` names
    followed: tuple[str, ...] = ()  # what stood inside each ${...}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Hydra's and YAML's complaints, in a line or two."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            yield
    except OverrideParseException as error:
        raise UserError(
            f"Can't read {error.override!r}: {error.message.splitlines()[0]}. "
            "Put quotes around a value that holds special characters."
        ) from None
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        if group == "hydra/sweeper":
            hydra_keys.refuse_sweeper(name)
        if name.startswith("submitit"):
            require_extra("submitit", "slurm")
        raise UserError(
            f"There is no {group} {name}. {suggest(name, error.options or [])}"
        ) from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        raise UserError(" ".join(lines[:4])) from None


class Composer:
    def __init__(self, config_dirs: Sequence[Path] = (), base: dict | None = None) -> None:
        """`base`, the config of an earlier run, stands in for the config groups."""
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "rlexp")
        ConfigStore.instance().store(_ROOT, OmegaConf.load(BUILT_IN / "config.yaml"))
        Plugins.instance().register(ConfSource)
        self.config_dirs, self.base = config_dirs, base
        self._hydra: DictConfig | None = None
        self._search([])

    def _search(self, searchpath: list) -> None:
        self.searchpath, self.files = searchpath, ConfigFiles(self.config_dirs, searchpath)
        search_path = create_config_search_path(None)
        for folder in reversed(self.files.folders):
            search_path.prepend("rlexp", f"{ConfSource.scheme()}://{folder}")
        self.loader = ConfigLoaderImpl(search_path)
        self.parser = OverridesParser.create(self.loader)
        self._groups: dict[tuple[str, ...], dict[str, Any]] = {}
        self._env_chosen: dict[tuple[str, ...], bool] = {}
        self._parsed: dict[str, Override] = {}

    def parse(self, override: str) -> Override:
        if override not in self._parsed:
            with plain_errors():
                self._parsed[override] = self.parser.parse_overrides([override])[0]
        return self._parsed[override]

    def hydra_config(self, overrides: Sequence[str]) -> DictConfig:
        """Hydra's own settings, beside the groups and values that don't vary."""
        hydra_keys.check_typed(overrides)
        fixed = [o for o in overrides if not self.parse(o).is_sweep_override()]
        for override in filter(is_for_hydra, overrides):
            key, value = key_of(override), self.parse(override).value()
            if override not in fixed:
                raise UserError(f"{key} is one of Hydra's keys, which can't be swept.")
            if key == "hydra.searchpath":  # presets are looked up there too, without Hydra
                self._search(value if isinstance(value, list) else [value])
        fixed = [o for o in fixed if key_of(o) != "hydra.searchpath"]
        for_hydra = [o for o in fixed if key_of(o) in GROUPS or is_for_hydra(o)]
        config = self._load(for_hydra)
        config.hydra.searchpath = list(map(str, self.searchpath))
        if not self.base:  # spare `compose` the same work
            groups = tuple(o for o in for_hydra if not is_for_hydra(o))
            self._groups[groups] = as_dict(config, resolve=False)
        OmegaConf.set_struct(config, False)
        with plain_errors():
            config.merge_with(self.typed([o for o in fixed if o not in for_hydra]))
            hydra_keys.check_composed(config)
            hydra_keys.name_job(config, overrides)
        self._hydra = config
        return config

    def _load(self, overrides: Sequence[str]) -> DictConfig:
        overrides, of_classes = list(overrides), {}
        for index, override in enumerate(overrides):
            group, name = key_of(override), self.parse(override).value()
            if is_a_class(group, name):
                overrides[index], of_classes[group] = stand_in(self.files, group, str(name))
            elif group in GROUPS and (name is not None or group in ("algo", "env")):
                self.files.require(group, name)
        try:
            with plain_errors():
                config = self.loader.load_configuration(_ROOT, overrides, RunMode.RUN)
        except KeyError as error:
            raise UserError(f"hydra.job.env_copy: the variable {error} isn't set.") from None
        for group in ("algo", "env", "network"):
            if choice := config.hydra.runtime.choices.get(group):
                OmegaConf.update(config, f"{group}.name", choice, force_add=True)
        for group, values in of_classes.items():
            OmegaConf.update(config, group, values, force_add=True)
        preset = config.hydra.runtime.choices.get("preset")
        if any((folder / "preset" / str(preset)).is_dir() for folder in self.files.folders):
            OmegaConf.update(config, "preset.name", preset, force_add=True)  # it may be a copy
        return config

    def typed(self, overrides: Sequence[str]) -> dict[str, Any]:
        typed: dict[str, Any] = {}
        for override in map(self.parse, overrides):
            value: Any = None if override.is_delete() else override.value()
            if override.key_or_group == "label" and value is not None:
                value = str(value)
            for part in reversed(override.key_or_group.split(".")):
                value = {part: value}
            typed = merge(typed, value)
        return typed

    def compose(self, overrides: Sequence[str]) -> Composed:
        """Hydra takes 80 ms, so it runs once for each combination of groups, not for each job."""
        overrides = [o for o in overrides if not is_for_hydra(o)]
        groups = tuple(o for o in overrides if key_of(o) in GROUPS)
        if self.base and groups:
            raise UserError(f"{groups[0]} can't be combined with --config, which fixes the groups.")
        if groups not in self._groups:
            self._groups[groups] = self.base or as_dict(self._load(groups), resolve=False)
        typed = self.typed([o for o in overrides if o not in groups])
        for group in ("algo", "env", "network"):
            if isinstance(section := typed.get(group), dict) and "name" in section:
                raise UserError(
                    f"{group}.name only records a choice. Write {group}={section['name']}."
                )
        values = merge(self._groups[groups], typed)
        env, typed_id = self._groups[groups]["env"], typed.get("env", {}).get("id")
        if typed_id and env.get("id", typed_id) != typed_id and env.get("name") not in _ANY_ID:
            if not self.base and not self._chooses_env(groups):
                return self.compose(["env=gym", *overrides])
            raise UserError(f"env={env['name']} has an id of its own. Add env=gym to use env.id.")
        values = {k: v for k, v in values.items() if k not in ("hydra", *SWEEP_KEYS, *SEARCH_KEYS)}
        followed = tuple(re.findall(r"\$\{([^${}]*)\}", repr(values)))
        if "${" in repr(values) and not self.base:
            values = self._interpolated(values, overrides)
        asked = typed if self.base else values
        return Composed(values, self.files, asked, typed, self.base, followed)

    def _chooses_env(self, groups: tuple[str, ...]) -> bool:
        """Whether these groups name an env, themselves or through an experiment."""
        if groups not in self._env_chosen:
            files = [o for o in groups if not is_a_class(key_of(o), o)]
            defaults = self.loader.compute_defaults_list(_ROOT, files, RunMode.RUN)
            self._env_chosen[groups] = "env" in defaults.overrides.override_choices
        return self._env_chosen[groups]

    def _interpolated(self, values: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
        hydra_keys.check_known_in_time(values)
        with plain_errors():
            config = OmegaConf.create(values)
            if self._hydra and "${hydra" in repr(values):
                config.hydra = self._hydra.hydra
                config.hydra.runtime.choices.update(
                    {key_of(o): self.parse(o).value() for o in overrides if key_of(o) in GROUPS}
                )
                hydra_keys.name_job(config, overrides)
            with hydra_keys.as_current(config):
                return {
                    key: as_dict(node, resolve=True) if OmegaConf.is_config(node) else node
                    for key, node in ((key, config[key]) for key in values)
                }


def as_dict(config: DictConfig, resolve: bool) -> dict[str, Any]:
    content: Any = OmegaConf.to_container(config, resolve=resolve)
    return content


def merge(*layers: dict[str, Any]) -> dict[str, Any]:
    """Later layers win. One that gives a budget replaces the earlier one of either kind."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if layer.get("steps") is not None or layer.get("episodes") is not None:
            merged = {k: v for k, v in merged.items() if k not in ("steps", "episodes")}
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both else copy.deepcopy(value)
    return merged
