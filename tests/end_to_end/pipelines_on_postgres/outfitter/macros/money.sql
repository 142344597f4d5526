{% macro money(amount) -%}
    round(cast({{ amount }} as numeric), 2)
{%- endmacro %}
