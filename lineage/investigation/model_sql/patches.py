"""Patches that change a step's rows in SQL, to undo a fault or to repeat it on good days."""

from collections.abc import Iterable, Mapping, Sequence

from lineage.investigation.model_sql.queries import Patch
from lineage.investigation.model_sql.steps import Step
from lineage.sql.dialects import Dialect

# `changing` adds this column if a condition from `some_rows` is used.
ROW_NUMBER_COLUMN = "row_no"


def some_rows(dialect: Dialect, share: float) -> str:
    """A condition that picks this share of the rows, evenly and the same each time."""
    if share >= 0.995:
        return ""
    return f"{dialect.remainder.format(f'{ROW_NUMBER_COLUMN} * 37', 100)} < {max(round(share * 100), 1)}"


def change_rows(
    dialect: Dialect,
    step: Step,
    *,
    needs: Iterable[str],
    values: Mapping[str, str] | None = None,
    drop: str = "",
    order: Sequence[str] = (),
) -> Patch:
    """Gives some columns other `values`, and leaves out the rows that meet `drop`. `order` numbers the rows."""
    replaced = values or {}
    is_numbered = any(ROW_NUMBER_COLUMN in text for text in (drop, *replaced.values()))

    def select(original: str, columns: list[str]) -> str:
        outputs = []
        for column in columns:
            name = dialect.name_of(column)
            outputs.append(f"{replaced[column]} AS {name}" if column in replaced else name)
        source = original
        if is_numbered:
            by = ", ".join(map(dialect.name_of, order))
            source = f"(SELECT *, ROW_NUMBER() OVER (ORDER BY {by}) AS {ROW_NUMBER_COLUMN} FROM {original}) AS numbered"
        where = f" WHERE NOT COALESCE({drop}, FALSE)" if drop else ""
        return f"SELECT {', '.join(outputs)} FROM {source}{where}"

    return Patch(step, (*needs, *replaced, *(order if is_numbered else ())), select)


def deduplicate_rows(
    dialect: Dialect, step: Step, key: Sequence[str], order: Sequence[str] = (), only: str = ""
) -> Patch:
    """Keeps the first row of each key. `only` is a condition for the rows to deduplicate, on columns in `order`."""
    # BigQuery cannot partition by a floating-point number.
    partition = dialect.as_text if dialect.name == "bigquery" else "{0}"
    by = ", ".join(partition.format(dialect.name_of(column)) for column in key)
    first = ", ".join(map(dialect.name_of, order or key))
    or_null_key = f" OR {dialect.name_of(key[0])} IS NULL" if len(key) == 1 else ""
    or_not_selected = f" OR NOT COALESCE({only}, FALSE)" if only else ""

    def select(original: str, columns: list[str]) -> str:
        numbered = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {by} ORDER BY {first}) AS copy_no FROM {original}"
        outputs = ", ".join(map(dialect.name_of, columns))
        return f"SELECT {outputs} FROM ({numbered}) AS numbered WHERE copy_no = 1{or_null_key}{or_not_selected}"

    return Patch(step, (*key, *order), select)


def typical_value(dialect: Dialect, rows: str, column: str, *, is_amount: bool) -> str:
    """A subquery for the mean of an amount, and for the commonest value of anything else."""
    name = dialect.name_of(column)
    if is_amount:
        return f"(SELECT {dialect.mean.format(name)} FROM {rows})"
    return (
        f"(SELECT {name} FROM {rows} WHERE {name} IS NOT NULL GROUP BY {name} ORDER BY COUNT(*) DESC, {name} LIMIT 1)"
    )


def fill_nulls(dialect: Dialect, step: Step, column: str, *, is_amount: bool) -> Patch:
    """Fills nulls with a typical value. Dropping those rows would prove nothing, as sums and joins ignore nulls."""
    typical = typical_value(dialect, f"{step.name}_as_is", column, is_amount=is_amount)
    return change_rows(dialect, step, needs=(), values={column: f"COALESCE({dialect.name_of(column)}, {typical})"})
