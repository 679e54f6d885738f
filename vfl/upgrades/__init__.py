"""One `upgrade` for each stored format, which runs as a file is loaded.

Nothing outside this folder knows of an older format or release. These functions work on plain
values and spell out every name and default, so that no later change to vfl alters what they do.
A new format adds a step at the end, and a sample of the old one stays in tests/samples.
"""
