from django.urls import re_path

from incidents.api.lineage import Lineage

# OpenLineage's clients send no slash, and some proxies add one.
urlpatterns = [re_path(r"^lineage/?$", Lineage.as_view(), name="lineage")]
