from django.urls import include, path

from headwater import health

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    path("api/v1/", include("incidents.api.urls")),
]
