"""How Hydra reads the conf folders."""

from pathlib import Path

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource

from rlexp.config.files import load_yaml


class ConfSource(ConfigSource):
    """Hydra's own reader misses a `# @package` line behind the mark that Notepad puts first."""

    @staticmethod
    def scheme() -> str:
        return "rlexp"

    def _file(self, config_path: str) -> Path:
        return Path(self.path, self._normalize_file_name(config_path))

    def load_config(self, config_path: str) -> ConfigResult:
        content, text = load_yaml(self._file(config_path))
        header = self._get_header_dict(text)
        if config_path.startswith("experiment/"):  # its keys can only mean top-level ones
            header["package"] = header["package"] or "_global_"
        return ConfigResult(self.provider, self.full_path(), content, header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for path in Path(self.path, config_path).iterdir():
            within = str(Path(config_path, path.name))
            self._list_add_result(names, within, path.name, results_filter)
        return sorted(set(names))
