{% macro cents_to_units(column) -%}
    cast({{ column }} / 100.0 as decimal(18, 2))
{%- endmacro %}

{% macro ratio(numerator, denominator) -%}
    {{ numerator }} / nullif({{ denominator }}, 0)
{%- endmacro %}
