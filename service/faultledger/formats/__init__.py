"""Other systems' forms, read into entries and policies."""
