"""With this folder on the path, every form of `import phe` gives `fastahe.phe`."""

import sys

import fastahe.phe

for name in ("encoding", "paillier", "util"):
    sys.modules[f"phe.{name}"] = getattr(fastahe.phe, name)
sys.modules["phe"] = fastahe.phe
