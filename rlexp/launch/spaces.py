"""A method's search space: the ranges in conf/search and the user's, each of them tried out."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from rlexp.config.arguments import key_of
from rlexp.config.compose import Composed, Composer, merge
from rlexp.config.files import GROUPS, ConfigFiles
from rlexp.config.schema import agent_class
from rlexp.core.user_code import is_users
from rlexp.errors import UserError, suggest
from rlexp.launch.resolve import Checked, Resolver
from rlexp.search.ranges import FORMS, Range, is_number, written

_SECTIONS = ("algo.", "network.", "env.")
_CHOSEN_NOT_TUNED = (
    "algo.name",
    "algo.agent",
    "algo.presets",
    "network.name",
    "env.name",
    "env.id",
)
_MOST_CHOICES = 100
_HYDRAS_LOG = re.compile(r"^tag\(\s*log\s*,\s*interval(\(.*\))\s*\)$")  # as its sweepers write it

Space = dict[str, Range]


def is_a_range(override: str) -> bool:
    return key_of(override).partition(".")[0] == "search"


def dotted(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def nested(values: dict[str, Any]) -> dict[str, Any]:
    layers = []
    for key, value in values.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        layers.append(value)
    return merge(*layers)


class Variations:
    """Configs that differ from a saved one in a few settings, whatever the YAML files now say."""

    def __init__(self, config: dict[str, Any], resolver: Resolver) -> None:
        self.config, self.resolver, self.files = config, resolver, ConfigFiles()

    def checked(self, values: dict[str, Any], must_matter: Sequence[str] = ()) -> Checked:
        asked = nested({key: values[key] for key in must_matter})
        composed = Composed(merge(self.config, nested(values)), self.files, asked, asked, None)
        return self.resolver.resolve(composed)

    def resolved(self, key: str, value: Any) -> Any:
        """What becomes of the value: a share of the budget turns into steps, say."""
        return dict(dotted(self.checked({key: value}).config.as_dict())).get(key, value)

    def objection(self, values: dict[str, Any], must_matter: Sequence[str] = ()) -> str:
        try:
            self.checked(values, must_matter)
        except UserError as error:
            return str(error)
        return ""


class Spaces:
    """What the user asked for goes before the files in conf/search."""

    def __init__(self, composer: Composer, in_experiment: Any, typed: Sequence[str]) -> None:
        if not isinstance(in_experiment, dict):
            raise UserError("search holds ranges. Write search.algo.lr=log(1e-4,1e-2).")
        self.composer, self.asked = composer, dict(dotted(in_experiment))
        for override in typed:
            key, text = key_of(override).partition(".")[2], override.partition("=")[2]
            self.asked[key] = None if text == "null" or override.startswith("~") else text
        if self.asked.get(""):
            raise UserError('search holds ranges. Write "search.algo.lr=log(1e-4,1e-2)".')
        self.wanted = {k: self._read(k, text) for k, text in self.asked.items() if text is not None}
        self.refusals: dict[str, dict[str, str]] = {key: {} for key in self.wanted}

    def of(self, name: str, composed: Composed, envs: Sequence[Variations]) -> Space:
        """The space of the method `name`, which has a config for each env."""
        agent = agent_class(composed.values["algo"])
        settings = {f"algo.{field}" for field in agent.Settings.model_fields}
        dropped = tuple(f"{key}.".lstrip(".") for key in self.asked)
        fixed = {key for key, value in dotted(composed.values) if value is not None}
        offered = self._in_files(composed, settings)
        space = {k: r for k, r in offered.items() if k not in fixed}
        space = {k: r for k, r in space.items() if not f"{k}.".startswith(dropped)} | self.wanted
        for key in list(space):
            if key.startswith("algo.") and key not in settings:
                why = f"{name} has no setting {key}. {suggest(key, settings)}"
            elif key.removeprefix("algo.") in agent.unsupported:
                why = f"{name} doesn't support {key}."
            else:
                space[key] = _fitted(key, space[key], envs)
                why = _why_idle(key, space, envs)
            if why:
                del space[key]
                self.refusals.get(key, {})[name] = why
        ours: Any = next(kind for kind in agent.Settings.__mro__ if not is_users(kind))
        own = [f"algo.{f}" for f in agent.Settings.model_fields if f not in ours.model_fields]
        numbers = {key for key, value in dotted(envs[0].config) if is_number(value)}
        if left := sorted(numbers.intersection(own) - {*space, *fixed, *self.asked, *offered}):
            example = f'"search.{left[0]}=log(LOW,HIGH)"'
            _note(f"no range covers {name}'s own {', '.join(left)}. To give one, add {example}.")
        return space

    def check_all_used(self, spaces: dict[str, Space]) -> None:
        """A range must suit one method at least."""
        for key, refusals in self.refusals.items():
            if len(refusals) == len(spaces):
                raise UserError(f"search.{key} can't be searched: {next(iter(refusals.values()))}")
            if refusals:
                _note(f"search.{key} doesn't apply to {', '.join(refusals)}.")
        for name in (name for name, space in spaces.items() if not space):
            raise UserError(
                f'{name} has nothing to search. Add a range: "search.algo.lr=log(1e-4,1e-2)".'
            )

    def _in_files(self, composed: Composed, settings: set[str]) -> Space:
        """An algorithm takes on the spaces of its preset's tables, and then its own."""
        algo, space = composed.values["algo"], {}
        for table in dict.fromkeys([*algo.get("presets", []), algo["name"]]):
            content = composed.files.read(f"search/{table}")
            for key, text in dotted(content):
                key = key.removeprefix("search.")  # as an experiment would have it
                try:
                    space[key] = None if text is None else self._read(key, text)
                    if table == algo["name"] and key.startswith("algo.") and key not in settings:
                        raise UserError(f"{table} has no setting {key}. {suggest(key, settings)}")
                except UserError as error:
                    raise UserError(f"In conf/search/{table}.yaml: {error}") from None
        return {key: values for key, values in space.items() if values}

    def _read(self, key: str, text: Any) -> Range:
        if key in GROUPS or key in _CHOSEN_NOT_TUNED:
            raise UserError(
                f"search.{key} can't be searched. List what to compare, as in algo=dqn,double_dqn."
            )
        if not key.startswith(_SECTIONS):
            hint = "" if "." in key or key in ("steps", "episodes", "seed") else "algo."
            raise UserError(
                f"search.{key} can't be searched: only algo.*, network.* and env.* can. "
                + (f"Did you mean search.algo.{key}?" if hint else "All trials share the rest.")
            )
        if key.endswith((".low", ".high", ".min", ".max")) and is_number(text):
            raise UserError(f"Write search.{key.rpartition('.')[0]} as {FORMS}.")
        try:
            return Range.between_ends(_HYDRAS_LOG.sub(r"log\1", str(text))) or Range.among(
                self._choices(key, text)
            )
        except ValueError as error:
            raise UserError(f"search.{key}={written(text)} won't do: {error}.") from None

    def _choices(self, key: str, text: Any) -> list[Any]:
        """In Hydra's grammar for a sweep, or as a list."""
        choices = text
        if isinstance(text, str):
            choices = None
            with suppress(UserError):
                parsed = self.composer.parse(f"{key}={text}")
                if not parsed.is_sweep_override():
                    choices = parsed.value()
                elif parsed.is_discrete_sweep():
                    listed = zip(parsed.sweep_iterator(), range(_MOST_CHOICES + 1), strict=False)
                    choices = [parsed._convert_value(choice) for choice, _ in listed]
        if is_number(choices) or isinstance(choices, bool):
            raise ValueError(f"it is one value. To hold it there, write {key}={written(text)}")
        if not isinstance(choices, list):
            raise ValueError(f"write a range as {FORMS}. In YAML, don't put one inside braces")
        if len(choices) > _MOST_CHOICES:
            raise ValueError(f"it has over {_MOST_CHOICES} values. Use uniform or log")
        return choices


def _fitted(key: str, values: Range, envs: Sequence[Variations]) -> Range:
    """The range, once its ends are known to work, with what they showed about the setting."""
    is_interval = values.kind != "choice" and not values.percent
    could_count = is_interval and all(end.is_integer() for end in values.values)
    if could_count and envs[0].objection({key: values.values[0]}):  # it may refuse 64.0 for 64
        values = values.model_copy(update={"values": list(map(int, values.values))})
    for env in envs:
        for value in values.examples:
            if objection := env.objection({key: value}):
                raise UserError(f"search.{key}={values} won't do. {objection}")
    if not values.is_ordered:
        return values
    kinds = {type(envs[0].resolved(key, value)) for value in values.examples}
    whole = not values.percent and kinds <= {int, list}
    low, high = values.values[0], values.values[-1]
    step = 1 if whole else 1e-6 * (high - low)
    beyond = {low: low - step if values.kind != "log" or whole else low / 2, high: high + step}
    unit = "%" if values.percent else None
    walls = [e for e, v in beyond.items() if envs[0].objection({key: f"{v:f}%" if unit else v})]
    return values.model_copy(update={"whole": whole, "walls": walls})


def _why_idle(key: str, space: Space, envs: Sequence[Variations]) -> str:
    """Nothing if the setting has an effect on some env, if need be with another searched value."""
    others = [{other: value} for other in space if other != key for value in space[other].examples]
    first = ""
    for context in [{}, *others]:
        for env in envs:
            ends = space[key].examples[0], space[key].examples[-1]
            objections = (env.objection(context | {key: end}, [key]) for end in ends)
            if not (objection := next(filter(None, objections), "")):
                return ""
            first = first or objection
    return first


def preset_values(space: Space, envs: Sequence[Variations]) -> dict[str, Any]:
    """Where the preset lies in each range. One that differs from env to env lies nowhere."""
    found = {}
    for key, values in space.items():
        own = [_as_in_range(key, values, env) for env in envs]
        if all(value == own[0] for value in own):
            found[key] = own[0]
    return found


def _as_in_range(key: str, values: Range, env: Variations) -> Any:
    own = dict(dotted(env.config)).get(key)
    if values.percent and is_number(own):
        return f"{values.values[1] * own / env.resolved(key, values.examples[1]):.3g}%"
    if values.kind == "choice":
        return next((value for value in values.values if env.resolved(key, value) == own), own)
    return own


def _note(text: str) -> None:
    print(f"Note: {text}", file=sys.stderr)
