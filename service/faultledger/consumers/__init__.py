"""What `apply`, `follow` and `page` share."""
