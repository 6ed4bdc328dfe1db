"""The protocol between trainers, and the stubs generated from it by `make proto`."""
