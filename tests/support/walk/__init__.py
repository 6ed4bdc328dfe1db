"""Random sequences of public calls, each made on the product and on the model of the docs.

A step is a function of a `Walk` and a random generator. No draw may depend on what one rank holds,
so that all ranks take the same steps.
"""
