torso: rlexp.networks.torsos:NatureCNN
hidden: [512]
