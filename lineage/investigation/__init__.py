"""Finds why a number is wrong, from the rows and the SQL. See docs/guides/investigation.md.

Start at `engine.py`. Four words are used throughout:

- the *number* is what was asked about: some measures of one table, by day;
- a *step* is a table, a model, or one of a model's CTEs;
- a *suspect* is something that looks wrong, with a way to undo it in SQL;
- a *proof* is the effect that undoing it has on the number.
"""
