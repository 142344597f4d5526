from django.urls import URLPattern, path

from incidents.web import exports, reports

urlpatterns: list[URLPattern] = [
    path("reports/", reports.reports, name="reports"),
    path("incidents/<id:pk>/postmortem/", exports.read_postmortem, name="postmortem"),
    path("incidents/<id:pk>/postmortem/download/", exports.download_postmortem, name="download_postmortem"),
    path("audit/export/", exports.download_audit_log, name="export_audit"),
]
