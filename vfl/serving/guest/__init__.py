"""The guest's service: it keeps the hosts' tables, looks applicants up in them, and scores."""
