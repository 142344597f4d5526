"""What an operator runs with `headwater manage`."""
