"""What is missing from a cluster's set-up, or unsafe in it, and the next step."""
