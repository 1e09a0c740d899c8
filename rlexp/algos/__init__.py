"""The algorithms: ordinary PyTorch, one file for each family."""
