"""Splits a model's SQL into steps, one for each CTE and subquery, so that each can be measured or patched."""

from collections.abc import Callable

from sqlglot import exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from lineage.investigation.model_sql.steps import Step, branches_of, relations_of
from lineage.sql.guard import CALL_BY_DOT, UnsafeSql
from lineage.sql.names import PSEUDO_COLUMNS
from lineage.sql.quoting import identifier, needs_quotes

# The CTEs that a query can see, by name.
Scope = dict[str, Step]


class MissingColumn(UnsafeSql):
    def __init__(self, column: str, inputs: list[Step]) -> None:
        super().__init__(f"its SQL reads a column {column} that its inputs do not have")
        self.column = column
        self.inputs = inputs


class ModelParser:
    """Raises UnsafeSql. `locate` finds a table's step, and `inlined` finds an ephemeral model's by its CTE's name."""

    def __init__(
        self,
        asset: str,
        dialect: str,
        locate: Callable[[exp.Table], Step],
        inlined: Callable[[str], Step | None],
        unique_name: Callable[[str], str],
    ) -> None:
        self.asset = asset
        self.dialect = dialect
        self.locate = locate
        self.inlined = inlined
        self.unique_name = unique_name

    def final_step(self, name: str, query: exp.Query) -> Step:
        self._prefix = name
        try:
            return self._step(name, query, {}, [])
        except UnsafeSql:
            raise
        # On odd SQL, sqlglot lets errors of any type through.
        except Exception:
            raise UnsafeSql("its SQL has a form that Headwater cannot follow") from None

    def _step(self, name: str, query: exp.Expr, scope: Scope, column_aliases: list[str], own_name: str = "") -> Step:
        """`own_name` is given for a recursive CTE."""
        step = Step(name, self.asset, list(column_aliases))
        query = _keep_outer_limit(query).unnest().copy()
        _unbracket_joins(query)
        if not isinstance(query, exp.Query) or not list(branches_of(query)):
            query = _select_all(query, column_aliases)
        if own_name:
            step.is_recursive = True
            step.columns = step.columns or list(next(branches_of(query)).named_selects)
            scope = {**scope, own_name: step}
        self._flatten(query, scope, step)
        _spell_out_natural_joins(query, step)
        step.query = self._qualify(query, step)
        _qualify_function_arguments(step)
        _qualify_pseudo_columns(step)
        _name_outputs(step, column_aliases)
        _check_columns(step, self.dialect)
        return step

    def _flatten(self, node: exp.Expr, scope: Scope, step: Step) -> None:
        """Makes a step of each CTE and subquery under `node`, and makes every table name that of a step."""
        scope = self._extract_ctes(node, scope)
        for child in list(node.iter_expressions()):
            if any(pivot.unpivot for pivot in child.args.get("pivots") or ()):
                raise UnsafeSql("its SQL has an UNPIVOT, which Headwater cannot follow")
            if _is_named_table(child) and child.alias_column_names:
                # `orders AS o (a, b)` becomes `(SELECT * FROM orders) AS o (a, b)`.
                alias = child.args["alias"].pop()
                child = child.replace(exp.Subquery(this=exp.select("*").from_(child.copy()), alias=alias))
            self._flatten_child(child, scope, step)

    def _flatten_child(self, child: exp.Expr, scope: Scope, step: Step) -> None:
        if isinstance(child, exp.Table) and _is_named_table(child):
            cte = None if child.db else scope.get(child.name)
            self._point_at(child, cte or self.locate(child), step)
            self._flatten(child, scope, step)
        elif _is_derived_table(child):
            name = self.unique_name(f"{self._prefix}__{child.alias or 'subquery'}")
            inner = self._step(name, child.this, scope, child.alias_column_names)
            table = exp.Table(this=identifier(child.alias or name), pivots=child.args.get("pivots"))
            self._point_at(child.replace(table), inner, step)
        else:
            self._flatten(child, scope, step)

    def _extract_ctes(self, node: exp.Expr, scope: Scope) -> Scope:
        """Removes the node's WITH clause, and returns the scope with those CTEs added."""
        ctes = node.args.get("with_")
        if not ctes:
            return scope
        scope = dict(scope)
        for cte in ctes.expressions:
            scope[cte.alias] = self.inlined(cte.alias) or self._cte(cte, scope, bool(ctes.args.get("recursive")))
        ctes.pop()
        return scope

    def _cte(self, cte: exp.CTE, scope: Scope, may_recurse: bool) -> Step:
        reads_itself = may_recurse and any(table.name == cte.alias for table in cte.this.find_all(exp.Table))
        name = self.unique_name(f"{self._prefix}__{cte.alias}")
        return self._step(name, cte.this, scope, cte.alias_column_names, cte.alias if reads_itself else "")

    def _point_at(self, table: exp.Table, target: Step, step: Step) -> None:
        if not table.alias:
            table.set("alias", exp.TableAlias(this=identifier(table.name)))
        table.set("this", identifier(target.name))
        table.set("db", None)
        table.set("catalog", None)
        step.inputs[target.name] = target

    def _qualify(self, query: exp.Query, step: Step) -> exp.Query:
        for column in query.find_all(exp.Column):
            column.set("db", None)
            column.set("catalog", None)
        tables: dict[str, object] = {
            name: dict.fromkeys(source.real_columns, "UNKNOWN") for name, source in step.inputs.items()
        }
        # Every name is in lower case already, and must stay so whatever the warehouse folds to.
        dialect = f"{self.dialect}, normalization_strategy = case_sensitive"
        schema = MappingSchema(tables, dialect=dialect, normalize=False)
        qualified = qualify(
            query,
            dialect=dialect,
            schema=schema,
            allow_partial_qualification=True,
            validate_qualify_columns=False,
            quote_identifiers=False,
            identify=False,
        )
        fold_names(qualified)
        if any(branch.is_star for branch in branches_of(qualified)):
            raise UnsafeSql("the columns that its `*` stands for are not known")
        if not _needs_its_order(qualified):
            qualified.set("order", None)
        return qualified


def _needs_its_order(query: exp.Query) -> bool:
    """Whether its ORDER BY decides which rows it gives."""
    # In a UNION, `distinct` is only a flag.
    distinct = query.args.get("distinct")
    has_distinct_on = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    return bool(has_distinct_on or query.args.get("limit") or query.args.get("offset"))


def _keep_outer_limit(query: exp.Expr) -> exp.Expr:
    """Rewrites `(SELECT …) LIMIT 10` as a SELECT from a subquery, since dropping the brackets would lose the limit."""
    if not isinstance(query, exp.Subquery) or not (query.args.get("limit") or query.args.get("offset")):
        return query
    clauses = {name: query.args[name].copy() for name in ("order", "limit", "offset") if query.args.get(name)}
    return exp.Select(expressions=[exp.Star()], **clauses).from_(query.this.copy().subquery("limited"))


def _is_named_table(node: exp.Expr) -> bool:
    """As opposed to a function in FROM."""
    return isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)


def fold_names(query: exp.Expr) -> None:
    """Puts the names of tables and columns in lower case."""
    for name in query.find_all(exp.Identifier):
        if _is_type_or_collation(name):
            continue
        name.set("this", name.name.casefold())
        name.set("quoted", needs_quotes(name.name))


def _is_type_or_collation(name: exp.Identifier) -> bool:
    """The warehouse must get these names as they were written."""
    collation = name.find_ancestor(exp.Collate)
    return name.find_ancestor(exp.DataType) is not None or bool(collation and name in list(collation.expression.walk()))


def _unbracket_joins(query: exp.Expr) -> None:
    """Postgres prints a view's joins as `FROM ((a JOIN b ON …) JOIN c ON …)`."""
    for select in list(query.find_all(exp.Select)):
        while (first := select.args.get("from_")) and _is_bracketed_join(first.this):
            inner = first.this.this
            joins = [*(inner.args.get("joins") or ()), *(first.this.args.get("joins") or ())]
            inner.set("joins", None)
            first.set("this", inner)
            select.set("joins", [*joins, *(select.args.get("joins") or ())])


def _is_bracketed_join(relation: exp.Expr) -> bool:
    return (
        isinstance(relation, exp.Subquery)
        and not relation.alias
        and isinstance(relation.this, exp.Table | exp.Subquery)
    )


def _spell_out_natural_joins(query: exp.Query, step: Step) -> None:
    for select in query.find_all(exp.Select):
        earlier: list[str] = []
        for relation in relations_of(select):
            columns = step.inputs[relation.name].real_columns if relation.name in step.inputs else []
            join = relation.parent
            shared = [identifier(column) for column in columns if column in earlier]
            if isinstance(join, exp.Join) and join.method == "NATURAL" and shared:
                join.set("method", None)
                join.set("using", shared)
            earlier += columns


def _qualify_function_arguments(step: Step) -> None:
    """sqlglot does not add the table to the columns in a function in FROM, such as UNNEST(tags)."""
    for select in step.find_all(exp.Select):
        relations = relations_of(select)
        tables = [relation for relation in relations if relation.name in step.inputs]
        functions = [relation for relation in relations if relation not in tables]
        for function in functions:
            for column in function.find_all(exp.Column):
                if not column.table and column.find_ancestor(exp.Select) is select:
                    _qualify_if_unambiguous(column, tables, step)


def _qualify_pseudo_columns(step: Step) -> None:
    """sqlglot is not told of them, or it would expand `*` to them."""
    for column in step.find_all(exp.Column):
        select = column.find_ancestor(exp.Select)
        if select and not column.table and column.name in PSEUDO_COLUMNS.values():
            tables = [relation for relation in relations_of(select) if relation.name in step.inputs]
            _qualify_if_unambiguous(column, tables, step)


def _qualify_if_unambiguous(column: exp.Column, tables: list[exp.Expr], step: Step) -> None:
    owners = [table for table in tables if column.name in step.inputs[table.name].columns]
    if len(owners) == 1:
        column.set("table", identifier(owners[0].alias_or_name))


def _select_all(rows: exp.Expr, column_aliases: list[str]) -> exp.Select:
    """For a CTE that is a list of VALUES."""
    if not isinstance(rows, exp.Values) or not column_aliases:
        raise UnsafeSql("its SQL has a form that Headwater cannot follow")
    rows.set("alias", exp.TableAlias(this=identifier("given"), columns=[identifier(name) for name in column_aliases]))
    return exp.Select(expressions=[exp.Star()]).from_(rows)


def _is_derived_table(node: exp.Expr) -> bool:
    is_relation = isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this"
    return is_relation and isinstance(node, exp.Subquery) and isinstance(node.unnest(), exp.Select | exp.SetOperation)


def _name_outputs(step: Step, column_aliases: list[str]) -> None:
    first = step.branches[0]
    names: list[str] = []
    for position, output in enumerate(first.selects):
        name = column_aliases[position] if position < len(column_aliases) else output.alias_or_name
        if name in names:
            name = f"{name}_{position}"
        if name != output.alias_or_name:
            output.replace(exp.Alias(this=output.unalias().copy(), alias=identifier(name)))
        names.append(name)
    if step.query and step.query.args.get("by_name"):
        names = list(dict.fromkeys(name for branch in step.branches for name in branch.named_selects))
    step.columns = names


def _check_columns(step: Step, dialect: str) -> None:
    """In Postgres, `t.name` can also call a function, so a name that is not a known column must never get through."""
    assert step.query is not None
    for column in step.query.find_all(exp.Column):
        if isinstance(column.this, exp.Identifier) and _is_type_or_collation(column.this):
            continue
        if source := step.input_for(column):
            if column.name not in source.columns and not column.is_star:
                raise MissingColumn(column.name, [source])
        elif not column.table:
            _check_unqualified_column(column, step)
        elif not _is_declared(column, step.query, dialect):
            raise UnsafeSql(f"its SQL reads {column.table}.{column.name}, which is not a known column")


def _check_unqualified_column(column: exp.Column, step: Step) -> None:
    """sqlglot has qualified every column of a known input, so this one is missing unless it names an output."""
    select = column.find_ancestor(exp.Select)
    if select is None:
        return
    relations = relations_of(select)
    if any(relation.name not in step.inputs for relation in relations):
        # It may come from a function in FROM.
        return
    if column.name in {*step.columns, *select.named_selects}:
        # An ORDER BY or the like may name an output, but the select list itself may not.
        is_missing = column.find_ancestor(exp.Alias) in select.selects
    else:
        is_missing = bool(relations)
    if is_missing:
        raise MissingColumn(column.name, [step.inputs[relation.name] for relation in relations])


def _is_declared(column: exp.Column, query: exp.Query, dialect: str) -> bool:
    """Whether VALUES, UNNEST, a series or a lateral subquery gives this column."""
    # A function that declares no columns gives one, named after its alias.
    # Where a dot calls nothing, any name is safe.
    default = column.table if dialect in CALL_BY_DOT else column.name
    aliases = [alias for alias in query.find_all(exp.TableAlias) if alias.name == column.table]
    return any(column.name in _declared_names(alias, default) for alias in aliases)


def _declared_names(alias: exp.TableAlias, default: str) -> list[str]:
    names = [name.name for name in alias.columns]
    if not names:
        inner = alias.parent.find(exp.Select) if alias.parent else None
        names = list(inner.named_selects) if inner else [default]
    ordinality = alias.parent.args.get("offset") if isinstance(alias.parent, exp.Unnest) else None
    if isinstance(ordinality, exp.Identifier):
        names.append(ordinality.name)
    return names
