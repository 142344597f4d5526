"""Finding where a problem entered. Pure: the same snapshot and policy give the same bytes."""
