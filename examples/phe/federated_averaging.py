"""Five clinics train one linear model, and the server sees only the mean of their weights.

Written for python-paillier. The argument is the number of rounds.
"""

import sys

import numpy as np
from phe import paillier

rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 10
random = np.random.default_rng(0)
truth = random.normal(size=50)
clinics = [
    (x := random.normal(size=(200, 50)), x @ truth + random.normal(size=200)) for _ in range(5)
]

public_key, private_key = paillier.generate_paillier_keypair()
weights = np.zeros(50)
for _ in range(rounds):
    updates = []
    for x, y in clinics:
        local = weights - 0.3 * x.T @ (x @ weights - y) / len(y)
        updates.append([public_key.encrypt(value) for value in local])
    mean = np.mean(np.array(updates), axis=0)
    weights = np.array([private_key.decrypt(value) for value in mean])

print("mean squared error", np.mean([(x @ weights - y) ** 2 for x, y in clinics]))
print("first weights", *weights[:3])
