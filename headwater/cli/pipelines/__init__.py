"""Commands that a pipeline runs: before a build, and after it."""
