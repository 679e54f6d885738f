"""The job file's schema. Of the protocols, it knows only the name of the default."""

DEFAULT_PROTOCOL = "stackboost"
