"""The backends, which supply integer arithmetic on ciphertexts."""
