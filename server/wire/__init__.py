"""What servers and clients share: access, limits and encodings."""
