"""What a feature is built from: the step's context, timers, signals, tasks, policy sections and filters."""
