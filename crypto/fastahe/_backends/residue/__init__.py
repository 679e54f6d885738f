"""Paillier and its relatives, on residues modulo a product of primes."""
