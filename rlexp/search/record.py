"""search.json: what a search was asked, each trial, and each score. It is all that a resume needs
to make the same decisions as an unbroken search."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from rlexp.core.settings import Count, PositiveCount, Settings
from rlexp.errors import UserError
from rlexp.runs.folder import RunFolder, find_runs, read_mapping, write_json
from rlexp.search.ranges import Range

RECORD = "search.json"
_TRIALS = ".trials"  # hidden, so that no report takes their runs for results
FIRST_SEED = 1_000_000_000  # of those that trials run on; fresh seeds lie below
MOST_SEEDS = 1_000  # of one trial

_Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class TuneSettings(Settings):
    """The `tune.*` keys."""

    sampler: Literal["random", "tpe"] = "random"  # TPE was no better on average: docs/tuning.md
    metrics: Annotated[list[Literal["return", "auc"]], _Listed] = []  # unset: all that apply
    seeds: Annotated[list[PositiveCount], _Listed] = [1, 3, 8]  # that a trial has at each stage
    round: PositiveCount = 10  # new trials of each method
    seed: Annotated[Count, Field(le=1_000_000)] = 0
    presets: bool | None = None  # whether they run on the fresh seeds too; unset: for one method

    @field_validator("seeds")
    @classmethod
    def _rising(cls, seeds: list[int]) -> list[int]:
        if not seeds or seeds[-1] > MOST_SEEDS or any(a >= b for a, b in pairwise(seeds)):
            raise ValueError(f"should rise, as in 1,3,8, and stay within {MOST_SEEDS:,}")
        return seeds

    def seed_number(self, index: int) -> int:
        """All trials run on the same seeds, so that they differ by luck as little as possible."""
        return FIRST_SEED + MOST_SEEDS * self.seed + index


class _Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Trial(_Record):
    number: int
    values: dict[str, Any]  # of the searched settings; the preset, which is trial 0, has none
    seeds: int  # that it has been granted
    scores: list[list[float]] = []  # for each seed that it has run on, for each env
    error: str = ""  # why it failed

    @property
    def rows_awaited(self) -> range:
        return range(len(self.scores), 0 if self.error else self.seeds)

    @property
    def is_waiting(self) -> bool:
        return bool(self.rows_awaited)


class Method(_Record):
    name: str
    stem: Annotated[str, Field(pattern=r"^[^./\\][^/\\:]*$")]  # its name in file names
    space: dict[str, Range]
    preset: dict[str, Any]  # its values of the searched settings, where all envs agree
    trials: list[Trial] = []
    importance: dict[str, float] = {}  # once the search has ended


class Search(_Record):
    trials: PositiveCount  # for each method
    tune: TuneSettings
    envs: list[str]
    methods: list[Method]
    fresh_seeds: list[Count]
    sweep: dict[str, Any]  # what sweep.json will say of the final comparison
    code: dict[str, list[str]] = {}  # the versions of each of the user's modules that trials ran
    train_seconds: float = 0.0
    has_ended: bool = False
    error: str = ""  # why it stopped

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate(read_mapping(folder / RECORD))
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise UserError(f"{folder / RECORD} is damaged, at {where}.") from None

    def models(self, folder: Path, method: Method) -> list[RunFolder]:
        """For each env, where the method's config lies as it was when the search began."""
        names = (f"model_{number}" for number in range(len(self.envs)))
        return [RunFolder(folder / _TRIALS / method.stem / name) for name in names]

    def run_of(self, model: RunFolder, trial: Trial, row: int) -> RunFolder:
        """`row` counts the trial's seeds."""
        env, seed = model.path.name.removeprefix("model_"), self.tune.seed_number(row)
        return RunFolder(model.path.with_name(f"trial={trial.number},env={env},seed={seed}"))

    def write(self, folder: Path) -> None:
        write_json(folder / RECORD, self.model_dump())


def is_search(folder: Path) -> bool:
    return (folder / RECORD).exists()


def is_mid_search(folder: Path) -> bool:
    """Once its final comparison has begun, a search goes on as any sweep does."""
    return is_search(folder) and not (folder / "sweep.json").exists()


def is_one_run(folder: Path) -> bool:
    return not is_search(folder) and find_runs(folder)[0].path == folder


def runs_to_resume(folder: Path) -> list[RunFolder]:
    """A sweep's runs or, in the middle of a search, the models of its runs."""
    if not is_mid_search(folder):
        return find_runs(folder)
    search = Search.read(folder)
    return [model for method in search.methods for model in search.models(folder, method)]
