"""Arrays, encoding, keys and the wire format, once for all backends."""
