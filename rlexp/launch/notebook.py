"""Classes that were defined in a notebook's cells, which a new process can't import."""

import re
import sys
from collections.abc import Iterable

import cloudpickle
import gymnasium as gym

from rlexp.config.schema import RunConfig
from rlexp.errors import UserError


def pack_definitions(configs: Iterable[RunConfig]) -> bytes:
    """Those that the configs name, with all that they refer to, and how their envs are registered.
    They go to a worker, and never into a run folder."""
    text = " ".join(config.model_dump_json() for config in configs)
    ids = set(re.findall(r'"id":"(?:__main__:)?([^"]+)"', text)) & gym.registry.keys()
    specs = {name: gym.registry[name] for name in ids}
    names = re.findall(r"__main__:(\w+)", f"{text} {[s.entry_point for s in specs.values()]}")
    cells = vars(sys.modules["__main__"])
    try:
        return cloudpickle.dumps(({name: cells[name] for name in names if name in cells}, specs))
    except Exception as error:  # whatever an object that refuses to be pickled raises
        raise UserError(
            f"A class from a notebook's cell uses something that can't be sent to a worker: "
            f"{error}. Create that inside the class, or move the class into a .py file."
        ) from None


def unpack_definitions(packed: bytes | None) -> None:
    classes, specs = cloudpickle.loads(packed) if packed else ({}, {})
    for name, kind in classes.items():
        vars(sys.modules["__main__"]).setdefault(name, kind)  # a script defines its own again
    for name, spec in specs.items():
        gym.registry.setdefault(name, spec)
