"""Commands that show the nodes, give orders about them, and set the policy."""
