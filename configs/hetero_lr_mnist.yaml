protocol: hetero_lr
backend: elgamal
dataset: {name: mnist}
params: {epochs: 10}
