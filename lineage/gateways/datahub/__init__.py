"""Reading DataHub, with only what Core 1.5 and 1.6 both offer. Start at `snapshots`."""
