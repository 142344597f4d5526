"""A complaint in a request, and in an answer."""

from typing import Any

from django.utils import timezone
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from lineage.core.complaints import HELP, check_complaint


class _AsSent(serializers.Field[Any, Any, Any, Any]):
    """Passes the value on unchanged. `check_complaint` validates it, as it does for the command and the form."""

    def to_internal_value(self, data: Any) -> Any:
        return data


@extend_schema_field({"type": "string", "format": "date"})
class _Day(_AsSent):
    pass


@extend_schema_field({"type": ["number", "string"]})
class _Total(_AsSent):
    pass


@extend_schema_field({"type": "string", "enum": ["low", "high"]})
class _Direction(_AsSent):
    pass


class WithComplaintSerializer(serializers.Serializer[Any]):
    # The validated data has `complaint` in place of these. A subclass has a `column`.
    since = _Day(required=False, help_text=HELP["since"])
    until = _Day(required=False, help_text=HELP["until"])
    expected = _Total(required=False, help_text=HELP["expected"])
    direction = _Direction(required=False, help_text=HELP["direction"])

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        given = {name: attrs.pop(name, None) for name in HELP}
        complaint = check_complaint(column=attrs.get("column"), today=timezone.now().date(), **given)
        return {**attrs, "complaint": complaint}


class ComplaintSerializer(serializers.Serializer[Any]):
    since = serializers.DateField(allow_null=True)
    until = serializers.DateField(allow_null=True)
    expected = serializers.FloatField(allow_null=True)
    direction = serializers.CharField(allow_null=True, help_text="low or high.")
