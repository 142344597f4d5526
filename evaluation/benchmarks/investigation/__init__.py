"""What an investigation of rows and SQL costs, beside building the models that it examines."""
