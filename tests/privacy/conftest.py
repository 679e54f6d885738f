import pytest

import fastahe


@pytest.fixture
def secret_keys(monkeypatch):
    """Every secret key that this process makes, in order."""
    made, construct = [], fastahe.SecretKey.__init__

    def watched(self, *arguments, **keys):
        construct(self, *arguments, **keys)
        made.append(self)

    monkeypatch.setattr(fastahe.SecretKey, "__init__", watched)
    return made
