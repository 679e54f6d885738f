"""A host's service: it seals its file into a table, hands that out, and answers lookups."""
