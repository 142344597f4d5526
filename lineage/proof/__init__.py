"""Whether an asset that bad data reached is clean again. Pure."""
