"""The values every engine shares: URNs, the Snapshot, the walk and evidence."""
