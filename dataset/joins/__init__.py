"""Adding the slots of one dataset to the rows of another, by a key."""
