"""What a row holds, and the batches that show it."""

# Pickled batches of earlier releases look for it here.
from fleetfeed.dataset.schema.schema import Column as Column
