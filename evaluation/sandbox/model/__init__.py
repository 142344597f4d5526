"""DataHub 1.6's metadata model: entities, aspects, URNs and what makes them valid."""
