from django.urls import URLPattern, path, re_path

from incidents.api.reports import Reports

urlpatterns: list[URLPattern] = [
    path("reports/incidents/", Reports.as_view({"get": "incidents"}), name="incident-report"),
    re_path(r"^incidents/(?P<id>[0-9]{1,18})/postmortem/$", Reports.as_view({"get": "postmortem"}), name="postmortem"),
    path("audit/export/", Reports.as_view({"get": "audit"}), name="audit-export"),
]
