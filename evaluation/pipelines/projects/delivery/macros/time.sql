{% macro minutes_between(first, last) -%}
    date_diff('minute', {{ first }}, {{ last }})
{%- endmacro %}

{% macro day_of(column) -%}
    cast({{ column }} as date)
{%- endmacro %}
