defaults: [ppo, _self_]
agent: curious:CuriousPPO
