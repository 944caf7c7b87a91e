"""What runs on each node. It needs none of the server's code or libraries."""
