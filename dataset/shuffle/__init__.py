"""The global shuffle: agree, exchange, verify, commit."""
