"""Bids of up to 40 bits stay sealed from the auction house, and nameless to the notary."""

import secrets

import fastahe

notary_key, notary_secret = fastahe.generate_keys(max_bits=41)
offers = {"north": 710_000_000_000, "east": 1_020_000_000_000, "west": 985_000_000_000}
sealed = {name: notary_key.encrypt([bid], bound=2**40).to_bytes() for name, bid in offers.items()}

# The house takes off each bidder's fee and shuffles. Its export re-randomises every bid.
fees = {"north": 0, "east": 50_000_000_000, "west": 1_000_000_000}
names = secrets.SystemRandom().sample(list(sealed), len(sealed))
net = fastahe.concatenate(notary_key.from_bytes(sealed[name]) - fees[name] for name in names)
message = net.to_bytes(bound=2**40)

# With a bound, opening takes the same time whatever the bids are. The winner pays the second price.
bids = notary_secret.decrypt(notary_key.from_bytes(message))
second, first = bids.argsort()[-2:]
print(names[first], "pays", bids[second])
