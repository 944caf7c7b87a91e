"""What goes in and comes out, with no rules: entries, decisions, views, levels, names and times."""
