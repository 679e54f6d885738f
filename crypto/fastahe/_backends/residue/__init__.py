"""Paillier, on residues modulo the square of a product of primes."""
