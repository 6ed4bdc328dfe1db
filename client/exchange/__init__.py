"""Moving the rows of a shuffle between trainers."""
