"""Looks up the hyperparameters for an algorithm on an env."""

from typing import Any

from rlexp.config.compose import merge
from rlexp.config.files import BUILT_IN, ConfigFiles
from rlexp.errors import UserError


def preset_values(
    files: ConfigFiles, asked: str | None, given: dict[str, Any], image: bool
) -> dict[str, Any]:
    """conf/preset/<preset>/<table>.yaml holds entries for `default`, `pixels` and env names.
    `unfamiliar` is for an env that neither rlexp nor the tables know, and `unfamiliar_rewards`
    goes with it unless the user wants that env's rewards as they are. With a memory, an entry
    such as `pendulum_memory` goes on top.

    An algorithm lists its tables in `presets`, from general to particular.
    """
    names, algo, env = given["algo"].get("presets", []), given["algo"]["name"], given["env"]["name"]
    if not isinstance(names, list):
        raise UserError("algo.presets should be a list of tables, such as [dqn].")
    if not names:
        return {"preset": asked or "none"}
    if asked:
        files.require("preset", asked)
    in_textbook = env in files.read(f"preset/textbook/{names[-1]}")
    if asked == "textbook" and not in_textbook:
        raise UserError(f"The textbook doesn't run {algo} on {env}. Use preset=tuned.")
    has_memory = bool(given["network"].get("memory"))
    preset = asked or ("textbook" if in_textbook and not has_memory else "tuned")
    tables = [files.read(f"preset/{preset}/{name}") for name in names]
    is_ours = env != "gym" and (BUILT_IN / "env" / f"{env}.yaml").exists()
    is_unfamiliar = not (is_ours or any(env in table for table in tables))
    entries = ["default", *["pixels"] * image, "unfamiliar" if is_unfamiliar else env]
    entries += [f"{env}_memory"] * has_memory
    has_own_grid = given["algo"].keys() & {"v_min", "v_max"}  # which is in the env's units
    if is_unfamiliar and given["algo"].get("normalise_rewards", not has_own_grid):
        entries.append("unfamiliar_rewards")
    layers = [table.get(entry, {}) for entry in entries for table in tables]
    values = merge(*layers, {"preset": preset})
    if image:  # a conv network's shape comes from its own file
        network = values.pop("network", {})
        values["network"] = {key: network[key] for key in network.keys() & {"layer_norm"}}
    return values
