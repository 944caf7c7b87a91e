"""An order before it is sent: the entries that an operator's words mean, and what those would do."""
