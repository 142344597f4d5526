{% test within(model, column_name, lowest, highest) %}
select * from {{ model }} where {{ column_name }} not between {{ lowest }} and {{ highest }}
{% endtest %}

{% test at_most(model, column_name, ceiling) %}
select * from {{ model }} where {{ column_name }} > {{ ceiling }}
{% endtest %}
