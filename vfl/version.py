# native/Cargo.toml and crypto/pyproject.toml have it too, and a test holds them to this.
VERSION = "0.3.0"
