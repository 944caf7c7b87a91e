"""Commands that pass decisions on."""
