protocol: vflwc
backend: elgamal
dataset: {name: mnist}
params: {epochs: 10}
