"""Schemes that put the plaintext into a subgroup in which the key's holder can take logarithms."""
