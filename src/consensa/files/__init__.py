"""Reading and writing tables of predictions."""
