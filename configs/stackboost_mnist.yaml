protocol: stackboost
backend: elgamal
dataset: {name: mnist}
params: {n_estimators: 10, max_depth: 4}
