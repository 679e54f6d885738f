"""Exponential ElGamal and its relatives, on the curve secp256k1."""
