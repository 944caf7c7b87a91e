"""Holds one script alone, since a script's neighbours would hide the modules of the Python that runs it."""
