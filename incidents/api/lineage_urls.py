from django.urls import path

from incidents.api.lineage import Lineage

# With no slash, as OpenLineage's clients send it.
urlpatterns = [path("lineage", Lineage.as_view(), name="lineage")]
