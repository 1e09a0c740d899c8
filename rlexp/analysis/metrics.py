"""The measures that each seed is reduced to."""

TRAIN_COLUMN = "train/"  # before the name of a column of train.csv

RETURNS = ("eval_return", "train_return", "auc")  # higher is better
ERRORS = ("bias", "q_above_zero_share", "q_peak")  # nearer 0 is better
BUILT_IN = {
    "eval_return": "final return",
    "train_return": "final training return",
    "auc": "AUC",
    "bias": "bias",
    "value_estimate": "value estimate",
    "value_realised": "realised value",
    "q_above_zero_share": "share of Q > 0",
    "q_peak": "peak Q",
}


def is_column(name: str) -> bool:
    return name != "return" and name not in BUILT_IN


def is_in_reward(name: str) -> bool:
    return not is_column(name) and name != "q_above_zero_share"


def key(metric: str) -> str:
    """As the CSV files spell it."""
    return metric.removeprefix(TRAIN_COLUMN)


def label(metric: str) -> str:
    return BUILT_IN.get(metric, key(metric))


def in_prose(metric: str) -> str:
    return "average return while learning" if metric == "auc" else label(metric)


def title(metric: str) -> str:
    return label(metric)[0].upper() + label(metric)[1:] if metric in BUILT_IN else label(metric)


def merit(metric: str, value: float) -> float | None:
    """Higher is better. Nothing says which way a column of the user's should go."""
    return value if metric in RETURNS else -abs(value) if metric in ERRORS else None
