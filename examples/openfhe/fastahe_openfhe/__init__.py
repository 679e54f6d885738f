"""A plugin: OpenFHE's schemes as the backends `bgv`, `ckks`, `tfhe` and `fhew`.

The keys, the encryption and all arithmetic are OpenFHE's own. None offers blind opening: decryption
is linear in the secret key, so the answers to crafted requests would spell it out.
"""
