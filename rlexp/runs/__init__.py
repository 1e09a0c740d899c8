"""The run folder: records, checkpoints and status."""
