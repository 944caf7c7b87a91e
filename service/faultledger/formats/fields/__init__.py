"""Loosely written fields: dates, host lists, codes and column names."""
