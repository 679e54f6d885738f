"""StackBoost. To read it, start with `guest.py` and `host.py`."""
