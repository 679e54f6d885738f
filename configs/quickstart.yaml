# Boosted trees on scikit-learn's breast cancer data, which needs no download.
# The guest has the labels and half of the columns, and one host has the other half.
protocol: stackboost # the default
backend: elgamal # or paillier
dataset: {name: breast_cancer, hosts: 1}
