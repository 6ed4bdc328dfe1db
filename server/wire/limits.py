"""The protocol's version and size limits; docs/limits.md lists them for users."""

PROTOCOL_VERSION = 16
MAX_WORLD_SIZE = 65536
MAX_CHUNK_BYTES = 1 << 20
# That a sender is writing, to all recipients. Their memory must not grow with the fleet.
MAX_CHUNKS_AT_ONCE = 16
# Of one rank's contribution to a sync, and of the sync's result.
MAX_VALUE_BYTES = 64 << 20
MAX_MESSAGE_BYTES = MAX_VALUE_BYTES + (1 << 20)
MAX_FAULT_CHARACTERS = 4000
