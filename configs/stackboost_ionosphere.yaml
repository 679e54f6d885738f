protocol: stackboost
backend: elgamal
dataset: {name: ionosphere}
params: {n_estimators: 30, max_depth: 4}
