"""The callback through which Lightning tells a loader where it is.

Lightning imports this in every program once fleetfeed is installed. So it imports nothing of the
rest, and does nothing until it meets one of our loaders or batches.
"""
