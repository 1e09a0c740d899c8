"""Every shipped preset and study describes runs that can start."""

import shlex

import pytest
import yaml

from rlexp.config.compose import Composer
from rlexp.config.files import BUILT_IN
from rlexp.launch.resolve import Resolver

TABLES = sorted(BUILT_IN.glob("preset/*/*.yaml"))


def resolve(*overrides):
    return Resolver(1).resolve(Composer().compose(overrides)).config


@pytest.mark.parametrize("table", TABLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_entry_resolves_and_no_key_is_dropped(table):
    """Presets may offer settings that an algorithm lacks, so a misspelt one would go unnoticed."""
    entries = yaml.safe_load(table.read_text(encoding="utf-8"))
    for name, entry in entries.items():
        env = {"default": "pendulum", "pixels": "minatar"}.get(name, name)
        env = "gym" if name.startswith("unfamiliar") else env
        rest = ["algo.gamma=0.9", *["env.id=Pendulum-v1"] * (env == "gym")]
        rest += ["network=gru"] * env.endswith("_memory")
        env = env.removesuffix("_memory")
        preset = "tuned" if name == "default" else table.parent.name
        config = resolve(f"algo={table.stem}", f"env={env}", f"preset={preset}", *rest)
        assert entry.get("algo", {}).keys() <= type(config.algo).model_fields.keys()


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("seed=0", (True, -12.5, 12.5)),
        ("algo.normalise_rewards=false", (False, -100, 100)),
        ("algo.v_max=500", (False, -100, 500)),
    ],
)
def test_c51s_grid_is_in_the_units_that_it_learns_in(typed, expected):
    algo = resolve("algo=c51", "env=gym", "env.id=CartPole-v1", typed).algo
    assert (algo.normalise_rewards, algo.v_min, algo.v_max) == expected


def test_the_dqn_variants_share_their_hyperparameters():
    for env in ("cartpole", "pendulum", "acrobot"):
        plain, double, dueling = (
            resolve(f"algo={algo}", f"env={env}").algo.model_dump(exclude={"name"})
            for algo in ("dqn", "double_dqn", "dueling_dqn")
        )
        assert double == plain | {"double": True}
        assert dueling == plain | {"dueling": "mean"}


@pytest.mark.parametrize("study", ["textbook", "published", "rainbow_ablation"])
def test_a_study_has_a_case_for_each_reference_within_its_budget(study):
    content = yaml.safe_load((BUILT_IN / f"experiment/{study}.yaml").read_text(encoding="utf-8"))
    composer, resolver = Composer(), Resolver(1)
    configs = [
        resolver.resolve(composer.compose([f"experiment={study}", *shlex.split(case)])).config
        for case in content["cases"]
    ]
    assert len({config.model_dump_json(exclude={"label"}) for config in configs}) == len(configs)
    budgets = {(config.algo.name, config.env.name): config.steps or 0 for config in configs}
    for reference in content["report"].get("references", []):
        assert budgets[reference["algo"], reference["env"]] <= reference.get("steps", 0)
