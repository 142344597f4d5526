"""Compiling dbt's templates without dbt."""

import pytest

from lineage.fixes.compiled import apply_template_change, normalized_words
from lineage.fixes.rendering import Project, macros_in, render, render_partly
from lineage.fixes.templates import Unrenderable

MACROS = """
{# {% macro dollars(column) %} an old one {% endmacro %} #}
{% macro dollars(column) -%} {{ return(adapter.dispatch('dollars')(column)) }} {%- endmacro %}
{% macro default__dollars(column) -%} {{ column }} / 100 {%- endmacro %}
{% macro postgres__dollars(column) -%} {{ column }}::numeric / {{ var('cents') }} {%- endmacro %}
{% test positive(model) %} select 1 {% endtest %}
{% macro quoted(values) %}
  {%- set found = [] %}{% for value in values %}{% do found.append("'" ~ value ~ "'") %}{% endfor -%}
  {{ found | join(', ') }}
{%- endmacro %}
{% macro forever() %}{{ forever() }}{{ forever() }}{% endmacro %}
"""
PROJECT = Project("shop", {"cents": 100}, macros_in(MACROS))


def rendered(template, adapter="duckdb"):
    return render(template, lambda relation: f"{relation.group}_{relation.name}", "me", PROJECT, adapter)


@pytest.mark.parametrize(
    ("template", "adapter", "sql"),
    [
        ("{{ config(a=1) }}{{ var('cents') }} {{ var('b', 2) }} {{ ref('p', 'm') }}", "", "100 2 p_m"),
        ("{{ source('s', 't') }}{% if is_incremental() %} where {{ this }}{% endif %}", "", "s_t"),
        ("{{ dollars('a') }}", "duckdb", "a / 100"),
        ("{{ shop.dollars('a') }}", "redshift", "a::numeric / 100"),
        ("{{ quoted(['a', 'b']) }}", "", "'a', 'b'"),
        ("{% for n in range(2) %}{{ n * 2 }}{{ ',' if not loop.last }}{% endfor %}", "", "0,2"),
        ("{% if target.type == 'duckdb' %}a{% endif %}", "duckdb", "a"),
    ],
)
def test_a_template_renders_with_the_projects_own_macros(template, adapter, sql):
    assert rendered(template, adapter) == sql


@pytest.mark.parametrize(
    "template",
    [
        "{{ env_var('HOME') }}",
        "{{ var('missing') }}",
        "{{ dbt_utils.star('a') | upper }}",
        "{% if target.name == 'prod' %}a{% endif %}",
        "{% for row in run_query('select 1') %}a{% endfor %}",
        "{{ ref.__globals__ }}",
        "{{ dollars.__closure__ }}",
        "{% include '/etc/passwd' %}",
        "{% if %}",
        "{{ forever() }}",
        "{{ 'a' * 10**10 }}",
        "{{ 9 ** 9 ** 9 }}",
        "{{ '%9999999999s' % 'a' }}",
        "{{ '{:9999999999}'.format('a') }}",
        "{{ 'a'.ljust(9999999999) }}",
        "{{ 'a' | center(9999999999) }}",
        "{% set r = range(1000) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% endfor %}",
        "{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{% set n = namespace(s=[]) %}{% for a in range(99) %}{% set n.s = [n.s, n.s] %}{% endfor %}{{ n.s }}",
        "{% set s = range(9999) | join %}{{ s.replace('', s) }}",
    ],
)
def test_what_only_dbt_knows_or_would_cost_too_much_is_refused(template):
    with pytest.raises(Unrenderable):
        rendered(template)


def test_a_change_is_carried_past_a_packages_macro_into_reformatted_sql():
    new = "select {{ dbt_utils.generate_surrogate_key(['id']) }} k, amount::int a from t where status != 'x' and a > 5"
    compiled = "SELECT\n  MD5(id) AS k,\n  CAST(amount AS INT) AS a\nFROM t\nWHERE\n  status <> 'x' AND a > 5"

    def carried(old):
        return apply_template_change(
            compiled, *(render_partly(text, str, "", PROJECT) for text in (new, old)), "duckdb"
        )

    expected = "select md5(id) k, amount::bigint a from t where status <> 'x'"
    earlier = carried(new.replace(" and a > 5", "").replace("::int", "::bigint"))
    assert normalized_words(earlier, "duckdb") == normalized_words(expected, "duckdb")
    assert carried(new.replace("['id']", "['id', 'day']")) is None
