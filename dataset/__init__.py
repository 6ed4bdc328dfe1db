"""Slots, readers, the record store, ordering and batches. Nothing here knows gRPC."""
