seed: 2
