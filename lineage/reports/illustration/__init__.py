"""A diagnosis as a bounded graph, with a plot for each piece of evidence."""
