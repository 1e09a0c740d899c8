"""Tries a config out, and starts one run or a sweep of them, in a pool or on a cluster."""
