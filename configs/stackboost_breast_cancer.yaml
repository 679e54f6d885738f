protocol: stackboost
backend: elgamal
dataset: {name: breast_cancer}
params: {n_estimators: 30, max_depth: 4}
