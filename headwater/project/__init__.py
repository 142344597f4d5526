"""A dbt project as `headwater init` sets it up: its files, and the embedded catalog that stands in for DataHub."""
