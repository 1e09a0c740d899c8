"""How Hydra reads the conf folders."""

from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra.plugins.config_source import ConfigResult

from rlexp.config.files import load_yaml


class ConfSource(FileConfigSource):
    """Hydra's own reader misses a `# @package` line behind the mark that Notepad puts first."""

    @staticmethod
    def scheme() -> str:
        return "rlexp"

    def load_config(self, config_path: str) -> ConfigResult:
        content, text = load_yaml(Path(self.path, self._normalize_file_name(config_path)))
        header = self._get_header_dict(text)
        if config_path.startswith("experiment/"):  # its keys can only mean top-level ones
            header["package"] = header["package"] or "_global_"
        return ConfigResult(self.provider, self.full_path(), content, header)
