"""A client has its rows scored by a server's private model, over JSON between two processes.

Written for python-paillier. The argument is the number of rows.
"""

import json
import random
import subprocess
import sys

from phe.paillier import EncryptedNumber, PaillierPublicKey, generate_paillier_keypair

FEATURES = 20


def pack(number):
    return [str(number.ciphertext()), number.exponent]


def server():
    request, dice = json.load(sys.stdin), random.Random(1)
    weights, key = (
        [dice.uniform(0.1, 2) for _ in range(FEATURES)],
        PaillierPublicKey(int(request["n"])),
    )
    rows = [
        [EncryptedNumber(key, int(text), exponent) for text, exponent in row]
        for row in request["rows"]
    ]
    scores = [sum(w * x for w, x in zip(weights, row, strict=True)) + 0.25 for row in rows]
    json.dump([pack(score) for score in scores], sys.stdout)


def client(count):
    public_key, private_key = generate_paillier_keypair()
    dice = random.Random(0)
    rows = [
        [pack(public_key.encrypt(dice.uniform(0, 5))) for _ in range(FEATURES)]
        for _ in range(count)
    ]
    request = json.dumps({"n": str(public_key.n), "rows": rows})
    reply = subprocess.check_output([sys.executable, __file__, "server"], input=request, text=True)
    scores = [
        private_key.decrypt(EncryptedNumber(public_key, int(text), exponent))
        for text, exponent in json.loads(reply)
    ]
    print("lowest, mean and highest score", min(scores), sum(scores) / count, max(scores))


if sys.argv[1:] == ["server"]:
    server()
else:
    client(int(sys.argv[1]) if len(sys.argv) > 1 else 150)
