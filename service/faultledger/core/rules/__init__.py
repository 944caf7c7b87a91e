"""The rules, a module each. `pipeline.RULES` orders them."""
