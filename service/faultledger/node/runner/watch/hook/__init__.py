"""What runs inside the job's own Python. The runner never imports it."""
