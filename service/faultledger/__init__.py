"""Event-sourced fault management for GPU and NPU training clusters."""
