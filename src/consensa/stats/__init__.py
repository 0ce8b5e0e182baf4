"""Statistics that several features share. Nothing here knows of members, panels or methods."""
