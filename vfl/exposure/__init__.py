"""What a partner could infer from what it was sent. Nothing here sends anything.

A party knows its secrets and what it sent, so it can run its partner's attack on itself. That gives
a lower bound, and no proof.
"""
