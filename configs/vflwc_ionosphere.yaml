protocol: vflwc
backend: elgamal
dataset: {name: ionosphere}
params: {epochs: 30, learning_rate: 1} # the fixed steps of the papers
