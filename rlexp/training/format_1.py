"""Presents a checkpoint of format 1 as one of today's. The files stay as they are."""

import torch
from torch import Tensor, nn

from rlexp.algos.base.agent import Agent
from rlexp.core.descriptions import describe
from rlexp.core.holdings import tensors, walk
from rlexp.core.randomness import derive_seed
from rlexp.networks.adam import Adam
from rlexp.networks.noisy import NoisyLinear
from rlexp.networks.normalise import Normaliser
from rlexp.runs.checkpoint import Checkpoint

_RENAMED = {"agent.dice.": "agent.epsilon_greedy.dice.", "agent.values.support": "agent.grid"}
_RENAMED["envs.state"] = "envs.simulation.state.state"
_GENERATORS = {"Python's random numbers": "python", "NumPy's random numbers": "numpy"}
_KINDS = {"number": "value", "generator": "generator"}
# Each of these starts at 0.
_NEW = (".missed", ".largest", ".finished_updates", ".minibatches.", ".buffer.steps.extras.")


def upgrade(saved: Checkpoint, agent: Agent) -> None:
    """`agent` is a new one for the same config."""
    if saved.format != 1:
        return
    own, python = tensors(agent, "agent"), saved.values.pop("python")
    saved.values |= {"agent": {}, "executor": {}, "generators": {}}
    saved.values["envs"] = [{} for name in saved.shapes() if name.startswith("history.")]
    saved.values["progress"]["began_in_format_1"] = True
    saved.small["envs.is_faulty"] = torch.tensor(False)
    saved.small["envs.simulation.random.counter"] = torch.tensor(derive_seed(agent.seed, "envs"))
    for table in (saved.small, saved.large):
        for name in list(table):
            table[_new_name(name)] = table.pop(name)
    saved.small |= {n: t.clone() for n, t in own.items() if any(new in n for new in _NEW)}
    for path, part in walk(agent, "agent", {}):
        if isinstance(part, Adam):
            for name in (f"{path}.mean", f"{path}.square"):
                saved.small[name] = _in_torchs_order(_take(saved, name), part.network)
        elif isinstance(part, Normaliser):
            for name in (name for name in (path, f"best.{path}") if f"{name}.count" in saved.small):
                # Every feature was normalised, by a deviation that had a floor.
                saved.small[f"{name}.exempt"] = torch.zeros_like(part.exempt, device="cpu")
                floor = 1 / (1 + saved.small[f"{name}.count"]) ** 2 + 1e-8
                saved.small[f"{name}.variance"] += floor
        elif isinstance(part, NoisyLinear):  # it now has noise only while that is in use
            for name in {f"{path}.noise", f"best.{path}.noise"} & saved.small.keys():
                saved.small[name] = torch.zeros_like(saved.small[name])
    if "agent.critic_optimiser.steps" in saved.small:  # which TD3's delay was counted by
        saved.small["agent.finished_updates"] = saved.small["agent.critic_optimiser.steps"].long()
    _upgrade_python_values(saved, python, agent)
    # Of the best policy, only modules were kept. The rest is known only if it never changed.
    saved.values["best"] = {path: ["unknown"] for path in saved.values["agent"]}
    for name, new in own.items():
        if name in saved.small and saved.small[name].equal(new.cpu()):
            saved.small.setdefault(f"best.{name}", saved.small[name].clone())


def _new_name(name: str) -> str:
    if name.startswith("history."):
        return f"member{name.removeprefix('history.')}.history"
    for old, new in _RENAMED.items():
        name = new + name.removeprefix(old) if name.startswith(old) else name
    return name.replace("best.", "best.agent.", 1) if name.startswith("best.") else name


def _take(saved: Checkpoint, name: str) -> Tensor:
    if name in saved.large:
        saved.small[name] = saved.tensors(name)[""]
        del saved.large[name]
    return saved.small.get(name, torch.zeros(0))


def _in_torchs_order(vector: Tensor, network: nn.Module) -> Tensor:
    """Adam's moments left frozen weights out, and had each layer's output axis last."""
    layers = [m for m in network.modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    turned = {id(p) for layer in layers for p in layer.parameters(recurse=False)}
    sizes = [p.numel() * p.requires_grad for p in network.parameters()]
    if sum(sizes) != len(vector):
        return vector  # it doesn't fit, and restoring will say so
    pieces = []
    for p, piece in zip(network.parameters(), vector.split(sizes), strict=True):
        if not p.requires_grad:
            piece = torch.zeros(p.numel())
        elif id(p) in turned:
            piece = piece.view(p.movedim(0, -1).shape).movedim(-1, 0)
        pieces.append(piece.flatten())
    return torch.cat(pieces)


def _upgrade_python_values(saved: Checkpoint, python: dict, agent: Agent) -> None:
    generator = torch.Generator().set_state(saved.small["torch_random"])
    saved.values["generators"]["torch"] = describe(generator)
    for old, (kind, content) in python.items():
        if old in _GENERATORS:
            saved.values["generators"][_GENERATORS[old]] = ["generator", content]
            continue
        path = f"agent.{old}" if hasattr(agent, old.partition(".")[0]) else f"shared.{old}"
        if kind.startswith("array"):
            array = saved.small[path] = _take(saved, f"python.{old}")
            description = describe(array.numpy())
        else:
            description = [_KINDS.get(kind.split()[-1], "unknown"), content]
        saved.values["agent"][path] = description
        name = path.removeprefix("agent.")
        if path.startswith("agent.") and "." not in name and name not in vars(agent):
            setattr(agent, name, getattr(agent, name))  # it had only the class's default so far
