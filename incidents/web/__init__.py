"""The pages. Views parse, call one service, and render."""

from django.urls import register_converter
from django.urls.converters import IntConverter

ID = "[0-9]{1,18}"


class IdConverter(IntConverter):
    regex = ID


register_converter(IdConverter, "id")
