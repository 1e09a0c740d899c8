pendulum: {}  # as in td3.yaml
