protocol: vflwc
backend: elgamal
dataset: {name: ionosphere}
params: {epochs: 30}
