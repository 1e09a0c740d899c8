# Any registered env: add env.id=FrozenLake-v1, or env.id=my_module:MyEnv-v0.
kwargs: {}
