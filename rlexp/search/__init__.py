"""A search for hyperparameters: its ranges, its record, and what it tries next."""
