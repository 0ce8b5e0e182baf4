"""Small helpers that know nothing of blends."""
