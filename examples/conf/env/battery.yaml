id: battery:Battery
kwargs: {prices: train.csv}
