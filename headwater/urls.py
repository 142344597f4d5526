from django.urls import include, path

from headwater import health
from headwater.metrics import Metrics
from incidents.web import errors

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    path("metrics", Metrics.as_view(), name="metrics"),
    path("api/v1/", include("incidents.api.urls")),
    path("hooks/", include("incidents.hooks.urls")),
    path("evaluation/", include("evaluation.runs.views")),
    path("guide/", include("evaluation.demo.guide.pages")),
    path("", include("incidents.web.urls")),
]

handler400 = errors.bad_request
handler403 = errors.forbidden
handler404 = errors.not_found
handler500 = errors.server_error
