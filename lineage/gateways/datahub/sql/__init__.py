"""The SQL that DataHub holds for datasets: its versions, and the columns that it depends on."""
