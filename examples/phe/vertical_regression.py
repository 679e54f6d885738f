"""Two data holders fit a linear regression on their columns, while a third party holds the key.

Written for python-paillier. The argument is the number of rounds.
"""

import sys

import numpy as np
import phe

rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 5
random = np.random.default_rng(0)
shop, bank = random.normal(size=(300, 4)), random.normal(size=(300, 3))
target = shop @ [1.5, -2, 0.7, 3] + bank @ [0.5, 1, -4] + random.normal(size=300)

public_key, private_key = phe.generate_paillier_keypair()
encrypt = np.vectorize(public_key.encrypt, otypes=[object])


def descend(columns, weights, residuals):
    """The key holder decrypts the step only under a mask."""
    step = columns.T @ residuals * 0.5 / len(residuals)
    mask = random.uniform(-10, 10, len(weights))
    return weights - (np.array([private_key.decrypt(value) for value in step + mask]) - mask)


shop_weights, bank_weights = np.zeros(4), np.zeros(3)
for _ in range(rounds):
    residuals = encrypt(shop @ shop_weights) + encrypt(bank @ bank_weights - target)
    shop_weights = descend(shop, shop_weights, residuals)
    bank_weights = descend(bank, bank_weights, residuals)

print("weights", *shop_weights, *bank_weights)
