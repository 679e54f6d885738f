# Logistic regression on scikit-learn's breast cancer data, which needs no download.
# The guest has the labels and half of the columns, and one host has the other half.
protocol: hetero_lr
backend: elgamal # or paillier
dataset: {name: breast_cancer, hosts: 1}
params: {epochs: 30}
