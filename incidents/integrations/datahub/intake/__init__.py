"""Reading alerts from DataHub's event stream."""
