"""Daily series: days, the period examined, measures, and the statistics that judge them."""
