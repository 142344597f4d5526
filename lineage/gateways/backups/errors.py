"""Telling an error that is about the statement or the connection from one that may quote a row."""

from collections.abc import Mapping

import duckdb
import psycopg

from lineage.gateways.warehouses.failures import error_class, error_text

# The SQLSTATE classes of connections, features, transactions, logins, names, syntax, rights, resources and locks.
QUOTABLE_CLASSES = ("08", "0A", "25", "28", "3D", "3F", "40", "42", "53", "55", "57")
# Snowflake files "Duplicate row detected", with the row's values, under syntax.
QUOTES_A_ROW = ("42P18",)
# Errors that come without a SQLSTATE.
QUOTABLE_TYPES = (
    psycopg.OperationalError,
    psycopg.ProgrammingError,
    duckdb.IOException,
    duckdb.CatalogException,
    duckdb.BinderException,
    duckdb.ParserException,
)
BIGQUERY_REASONS = ("accessDenied", "notFound", "quotaExceeded", "rateLimitExceeded", "stopped", "timeout")


def explain(error: Exception, secrets: Mapping[str, str]) -> str:
    """The end of a sentence such as "Statement 1 failed"."""
    state = _sqlstate(error)
    if _is_quotable(error, state):
        return f": {error_text(error, secrets)}."
    kind = f"{type(error).__name__}, {state}" if state else error_class(error)
    return f" ({kind}). Its message may quote a row, so it is not kept."


def _sqlstate(error: Exception) -> str:
    # Redshift's driver passes on the fields of the server's message, in which C is the code.
    if error.args and isinstance(error.args[0], dict):
        return str(error.args[0].get("C", ""))
    return str(getattr(error, "sqlstate", None) or "")


def _is_quotable(error: Exception, state: str) -> bool:
    """An error's type says little: Redshift's and Snowflake's drivers call nearly all of them ProgrammingError."""
    if isinstance(error, psycopg.Error) and error.diag.source_function == "exec_stmt_raise":
        # A trigger's RAISE can choose any code.
        return False
    if state:
        return state.startswith(QUOTABLE_CLASSES) and state not in QUOTES_A_ROW
    if reasons := getattr(error, "errors", None):
        return all(isinstance(entry, dict) and entry.get("reason") in BIGQUERY_REASONS for entry in reasons)
    return isinstance(error, QUOTABLE_TYPES)
