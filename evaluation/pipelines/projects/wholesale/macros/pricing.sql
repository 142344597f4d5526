{% macro discounted(price, discount) -%}
    {{ price }} * (1 - {{ discount }})
{%- endmacro %}

{% macro sum_by(column, values, amount) -%}
    {%- for value in values %}
    sum(case when {{ column }} = '{{ value }}' then {{ amount }} else 0 end) as {{ value }}_{{ amount }}{{ ',' if not loop.last }}
    {%- endfor %}
{%- endmacro %}
