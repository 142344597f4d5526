"""Messages to people. Each channel compares what it has said with how things stand, and says the difference."""
