"""`algo=module:Class` and `env=module:Class`, for code that has no YAML file, as in a notebook."""

from typing import Any

from rlexp.config.files import ConfigFiles
from rlexp.core.plugins import load_class


def is_a_class(group: str, choice: object) -> bool:
    return group in ("algo", "env") and ":" in str(choice)


def stand_in(files: ConfigFiles, group: str, reference: str) -> tuple[str, dict[str, Any]]:
    """The override that chooses a file to build on, and what the class changes in it.
    An agent builds on the algorithm that it is a subclass of, and so has that one's presets."""
    if group == "env":
        return "env=gym", {"id": reference}
    kind: type = load_class(reference, object, "algo")
    options = {
        files.read(f"algo/{name}").get("agent"): name for name in files.options("algo")[::-1]
    }
    bases = (f"{base.__module__}:{base.__name__}" for base in kind.__mro__)
    parent = next((options[base] for base in bases if base in options), None)
    own = {"agent": reference, "name": reference.partition(":")[2]}
    return f"algo={parent}" if parent else "~algo", own
