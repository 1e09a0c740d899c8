torso: rlexp.networks.torsos:SmallCNN
hidden: [128]
