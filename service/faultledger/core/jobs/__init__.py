"""Training jobs: where they run, which faults reach them, and how they recover."""
