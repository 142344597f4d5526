"""Planning a recovery: which of the policy's steps to run, and exactly what each will do."""
