"""Optional language models. They add prose and drafts, and can change no verdict."""
