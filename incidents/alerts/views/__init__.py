"""The pages for the inbox, for merging and splitting incidents, and for watches."""
