"""What the executor needs in order to run a plan of any kind."""
