"""What the agent does on an order: resets, reboots and checks."""
