torso: rlexp.networks.torsos:MLP
