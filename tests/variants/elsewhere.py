"""A second module of the user's, for state that the first one doesn't hold."""

count = 0
settings = {"factor": 1.0}


def factor():
    return settings["factor"]
