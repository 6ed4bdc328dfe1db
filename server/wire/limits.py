"""The protocol's version and size limits; docs/limits.md lists them for users."""

PROTOCOL_VERSION = 13
MAX_WORLD_SIZE = 65536
MAX_CHUNK_BYTES = 1 << 20
# To one recipient. Each fills a window of buffers there, which must not grow with the fleet.
MAX_SENDERS_AT_ONCE = 16
# Of all senders' short streams to one recipient, which take no turns.
MAX_SHORT_STREAMS_BYTES = 16 << 20
# Of one rank's contribution to a sync, and of the sync's result.
MAX_VALUE_BYTES = 64 << 20
MAX_MESSAGE_BYTES = MAX_VALUE_BYTES + (1 << 20)
MAX_FAULT_CHARACTERS = 4000
