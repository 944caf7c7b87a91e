"""Reads the machine: its files, programs, kernel log and accelerators."""
