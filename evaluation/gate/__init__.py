"""Generated scenarios for the deploy gate, their answer keys, and their grading."""
