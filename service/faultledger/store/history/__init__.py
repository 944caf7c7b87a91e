"""What has happened, as the fold recorded it. These modules only select."""
