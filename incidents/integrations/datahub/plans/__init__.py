"""The changes that a plan can make in DataHub, and how to tell whether DataHub shows them."""
