"""From what the user typed to a typed, validated run config."""
