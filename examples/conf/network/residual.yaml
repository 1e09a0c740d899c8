torso: residual:Residual
kwargs: {width: 32}
