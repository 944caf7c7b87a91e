"""`faultledger run`, which keeps a training job going. `runner.py` says how the parts work together."""
