"""The job file's schema. It knows no protocol."""
