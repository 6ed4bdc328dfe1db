"""From rows to batches: passes, equal steps, prefetching and resuming."""
