"""Whether SQL may read columns that it does not name. Column lineage misses those, so only plain forms are trusted."""

from collections.abc import Callable, Collection

from sqlglot import exp

from lineage.core.urns import column_name

# The columns of a table in the SQL. Empty if they are not known.
ColumnsOf = Callable[[exp.Table], Collection[str]]

# These take columns by a pattern or a position, or take all that the SQL does not name.
IMPLICIT_COLUMN_READERS = (exp.Columns, exp.PositionalColumn, exp.Pivot, exp.MatchRecognize, exp.Summarize)
# These take a query's rows and keep its columns separate.
ROW_CONSUMERS = (exp.From, exp.Join, exp.CTE, exp.Create, exp.Insert, exp.Merge, exp.Exists)
# These only wrap a query or a table.
WRAPPERS = (exp.Subquery, exp.Paren, exp.Lateral)


def reads_unnamed_columns(tree: exp.Expr, columns_of: ColumnsOf) -> bool:
    if _has_implicit_columns(tree):
        return True
    if not all(_is_plain_star(star) for star in tree.find_all(exp.Star)):
        return True
    if not all(_is_plain_table(table) for table in tree.find_all(exp.Table)):
        return True
    # Every name must be a column. Otherwise it may stand for a whole row.
    names = _Names(tree, columns_of)
    return not all(names.resolves(column) for column in tree.find_all(exp.Column) if not column.is_star)


def _has_implicit_columns(tree: exp.Expr) -> bool:
    if tree.find(*IMPLICIT_COLUMN_READERS) or any(join.method == "NATURAL" for join in tree.find_all(exp.Join)):
        return True
    return any(_is_indirect(node) for node in tree.find_all(exp.Anonymous, exp.DynamicIdentifier, exp.Parameter))


def _is_indirect(node: exp.Expr) -> bool:
    """As Snowflake's IDENTIFIER('amount') and $2 are."""
    if isinstance(node, exp.Parameter):
        return node.name.isdigit()
    return isinstance(node, exp.DynamicIdentifier) or node.name.casefold() == "identifier"


def _is_plain_star(star: exp.Star) -> bool:
    """It is `count(*)`, or passes each column on under its own name and chooses no rows by it."""
    if isinstance(star.parent, exp.Count):
        return True
    output = star.parent if isinstance(star.parent, exp.Column) else star
    select = output.parent
    if not isinstance(select, exp.Select) or output.arg_key != "expressions":
        return False
    distinct = select.args.get("distinct")
    if distinct and (not distinct.args.get("on") or has_positions(distinct.args["on"])):
        return False
    # `kind` is BigQuery's SELECT AS STRUCT.
    if select.args.get("kind") or select.args.get("group"):
        return False
    return _keeps_columns_apart(select)


def _keeps_columns_apart(query: exp.Expr) -> bool:
    """Nothing from here to its reader packs its columns into a value, compares them, or takes them by position."""
    while True:
        order = query.args.get("order")
        if order and has_positions(order):
            return False
        parent = query.parent
        if parent is None:
            return True
        if parent.alias_column_names:
            return False
        if not isinstance(parent, (exp.SetOperation, *WRAPPERS)):
            return isinstance(parent, ROW_CONSUMERS) and query.arg_key != "on"
        if isinstance(parent, exp.SetOperation) and _mixes_columns(parent):
            return False
        query = parent


def _mixes_columns(operation: exp.SetOperation) -> bool:
    if not is_union_all(operation):
        return True
    # A query around a union knows the columns of its later branches by the names of the first.
    return not operation.args.get("by_name") and operation.find_ancestor(exp.Select, exp.CTE) is not None


def is_union_all(operation: exp.SetOperation) -> bool:
    """Every other set operation compares whole rows."""
    return isinstance(operation, exp.Union) and not operation.args.get("distinct")


def has_positions(keys: exp.Expr) -> bool:
    """As in `ORDER BY 2` and `ORDER BY ALL`."""
    for key in keys.expressions or [keys]:
        value = (key.this if isinstance(key, exp.Ordered) else key).unnest()
        if value.is_int or value.name.casefold() == "all":
            return True
    return False


def _is_plain_table(table: exp.Table) -> bool:
    """Its columns keep their names, and it is neither given to a function nor made by an unknown one."""
    if isinstance(table.this, exp.Identifier | exp.Dot):
        return not table.alias_column_names and not isinstance(table.parent, exp.Func | exp.Kwarg)
    return isinstance(table.this, exp.GenerateSeries)


class _Names:
    """What a column reference in one statement can mean."""

    def __init__(self, tree: exp.Expr, columns_of: ColumnsOf) -> None:
        self.tables = [(table, columns_of(table)) for table in tree.find_all(exp.Table)]
        self.relations = {table.name.casefold() for table, _ in self.tables}
        self.columns = {name for _, columns in self.tables for name in columns}
        self.columns.update(alias.alias.casefold() for alias in tree.find_all(exp.Alias))
        for table_alias in tree.find_all(exp.TableAlias):
            self.relations.add(table_alias.name.casefold())
            self.columns.update(column.name.casefold() for column in table_alias.columns)
        self.are_all_known = self._knows_every_source(tree)

    def _knows_every_source(self, tree: exp.Expr) -> bool:
        """Whether each table that is selected from is a CTE or has known columns."""
        ctes = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
        sources = [(table, columns) for table, columns in self.tables if table.find_ancestor(exp.Select)]
        return all(columns or table.name.casefold() in ctes for table, columns in sources)

    def resolves(self, column: exp.Column) -> bool:
        """Whether the reference is surely a column, and not a whole row."""
        name = column_name(column.name)
        qualifier = column.table.casefold()
        owners = [columns for table, columns in self.tables if table.alias_or_name.casefold() == qualifier]
        if owners and all(owners):
            # Postgres reads `t.to_jsonb` as `to_jsonb(t)`.
            return any(name in columns for columns in owners)
        if name in self.relations and qualifier not in self.relations:
            return self._hides_relation(column, name)
        # A part before the last is a struct. A table whose columns are not known may have any name.
        return any(column_name(part.name) in self.columns for part in column.parts) or not self.are_all_known

    def _hides_relation(self, column: exp.Column, name: str) -> bool:
        """A table's name stands for its whole row, unless a column has that name too."""
        select = column.parent_select
        if any(name in columns and table.parent_select is select for table, columns in self.tables):
            return True
        is_in_scope = any(
            source.alias_or_name.casefold() == name and _can_see(column, source)
            for source in column.root().find_all(exp.Table, exp.Subquery, exp.Lateral)
        )
        return not is_in_scope and (name in self.columns or not self.are_all_known)


def _can_see(column: exp.Column, source: exp.Expr) -> bool:
    """Whether the source is in the FROM of the column's query, or of one around it."""
    node = column.parent
    while node and not isinstance(node, exp.CTE):
        if node is source.parent_select:
            return True
        node = node.parent
    return source.parent_select is None
