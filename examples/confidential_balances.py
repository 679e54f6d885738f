"""A ledger keeps balances of up to 48 bits that only their owners can read.

A real ledger also needs proofs that both halves of a transfer hold the same amount, and that no
balance goes below zero. This shows the encryption alone.
"""

import fastahe

keys = {name: fastahe.generate_keys("twisted-elgamal", max_bits=48) for name in ("shop", "mill")}
opening = {"shop": 90_000_000_000_000, "mill": 125_000}
ledger = {name: keys[name][0].encrypt(cents) for name, cents in opening.items()}

# The payer encrypts the amount for both accounts, and the ledger adds without reading.
for cents in (19_999, 4_000_000_000_000):
    debit, credit = (keys[name][0].encrypt(cents) for name in ("shop", "mill"))
    ledger["shop"] -= debit
    ledger["mill"] += credit

for name, (_, secret) in keys.items():
    print(name, secret.decrypt(ledger[name]))
