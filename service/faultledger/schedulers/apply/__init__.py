"""The loop that keeps any scheduler in step with the decisions."""
