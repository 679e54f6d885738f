"""What any role uses: its context, messages, keys, opening, alignment and masked sums."""
