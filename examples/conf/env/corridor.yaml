id: corridor:Corridor-v0
kwargs: {length: 6}
