"""Boosted trees: SecureBoost and VF²Boost."""
