protocol: hetero_lr
backend: elgamal
dataset: {name: breast_cancer}
params: {epochs: 30}
