"""From files, pipes and request bodies to text and pieces of JSON."""
