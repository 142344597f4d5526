"""Asking a model for the new text of one SQL file. The guards and the trial decide whether it is a fix."""

from incidents.assistants.llm.asking import ask_for
from incidents.assistants.llm.endpoint import Model, NoAnswer
from incidents.assistants.llm.facts import cause_facts, is_sensitive
from incidents.assistants.llm.screening import Screen
from incidents.assistants.llm.secrets import without_secrets
from lineage.core.kinds import Kind
from lineage.core.urns import name_of
from lineage.fixes.result import NoDraft
from lineage.gateways.fixes.rewriting import Assignment

TASK = (
    "The SQL in `file` builds the asset of `cause`. Give the whole file again, with the smallest change that cures the "
    "problem. Keep its Jinja, its comments, its output columns and the tables that it reads, and add no comment. "
    "Do not hide the problem with a default, a constant, a limit or a filter."
)
MAX_INPUTS = 10
MAX_COLUMNS = 100


def write_sql(model: Model, screen: Screen, assignment: Assignment) -> str:
    """Raises NoDraft."""
    text = assignment.text
    if len(text.encode()) > model.policy.sql_bytes:
        raise NoDraft(f"The file is larger than {model.policy.sql_bytes:,} bytes (assistants.sql_bytes).")
    if without_secrets(text) != text:
        raise NoDraft("The file holds what looks like a secret, so it was not sent.")
    try:
        sql = ask_for(model, ["sql"], TASK, _facts(assignment))["sql"]
        if len(sql.encode()) > 2 * model.policy.sql_bytes or without_secrets(sql) != sql:
            raise NoAnswer("The answer is too long, or holds what looks like a secret.")
        new_words = [word for word in sql.split() if word not in text]
        screen.check_names("\n".join(new_words))
    except NoAnswer as error:
        raise NoDraft(str(error)) from None
    return sql


def _facts(assignment: Assignment) -> dict[str, object]:
    cause = assignment.cause
    check = assignment.goal.check
    # Only a declared check is described. The bounds of any other check come from the rows.
    is_declared = cause.kind == Kind.ASSERTION_FAILED and not is_sensitive(assignment.asset, cause.column)
    inputs = []
    for table in assignment.inputs[:MAX_INPUTS]:
        columns = [f"{column.name} {column.type}" for column in table.columns[:MAX_COLUMNS]]
        inputs.append({"name": name_of(table.urn), "columns": columns})
    return {
        "cause": cause_facts(assignment.asset, cause),
        "check": check.label if check and is_declared else None,
        "dialect": assignment.dialect,
        "inputs": inputs,
        "file": assignment.text,
    }
