"""The models behind `auto` and `consensus`, for numbers."""
