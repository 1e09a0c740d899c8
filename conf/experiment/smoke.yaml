# @package _global_
# A few seconds of any algo on any env, with updates, target copies and evaluations.
steps: 400
log_every: 100
eval: {every: 200, episodes: 1}
where_used:  # applied where the run has a use for them
  eval: {bias_episodes: 1, max_steps: 200}
  algo: {learning_starts: 100, buffer_size: 1_000, target_every: 50, batch_size: 32, rollout_steps: 32}
