"""Named messages between parties, over gRPC."""
