"""The blast radius: everything that bad data reached. Pure."""
