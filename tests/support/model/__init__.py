"""What the docs say that datasets, selections, groups and loaders do, in plain Python.

Each trainer has models of its own, which make a collective call wherever the product does. A model
refuses a call with the same type of error. `walk.py` compares them with the product.
"""
