"""What all routes have in common: their parameters, limits, errors and OpenAPI document."""
