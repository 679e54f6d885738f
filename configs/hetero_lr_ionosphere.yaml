protocol: hetero_lr
backend: elgamal
dataset: {name: ionosphere}
params: {epochs: 30}
