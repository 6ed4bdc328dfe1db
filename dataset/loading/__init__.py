"""The threads that read files side by side, for a load or a stream."""
