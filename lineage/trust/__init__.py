"""The trust grade of an asset's upstream chain."""
