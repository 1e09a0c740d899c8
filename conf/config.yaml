# Any setting in docs/configuration.md can be typed or put in a file, whether or not it is here.
# What you type beats a config file, and that beats the preset.
defaults:
  - _self_
  - algo: dqn
  - env: cartpole
  - network: null  # the one that suits the observation
  - device: auto
  - preset: null  # textbook where the book covers the pair, else tuned
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0

# For sweeps.
workers: null  # one for each core, as far as memory allows
max_seeds: null  # with seed=auto: 100
first_seed: null  # with seed=auto: 0
cases: []
report: {}

# For `rlexp tune`.
trials: 60  # for each method
tune: {}
search: {}  # ranges, beside those in conf/search

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
  sweep:
    dir: outputs/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .  # each job's folder is named after what varies
  output_subdir: null
  help: {app_name: "", header: "", footer: "", template: ""}  # rlexp has its own
  hydra_help: {hydra_help: "", template: ""}
