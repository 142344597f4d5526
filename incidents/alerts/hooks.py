"""POST /hooks/NAME/, for each alert source that declares a `parse` function."""

from django.conf import settings
from django.urls import URLPattern, path
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.alerts.intake.large_json import Limit
from incidents.alerts.intake.uploads import UploadView
from incidents.alerts.services.deliveries import accept
from incidents.alerts.source import AlertSource
from incidents.alerts.tasks import READ_WEBHOOK
from incidents.registry import ALERT_SOURCES


class Webhook(UploadView):
    schema = None

    def post(self, request: Request, source: str) -> Response:
        """Stores the body for a worker to parse. A repeat of the same body is answered with the first's outcome."""
        sender = self.sender()
        limit = Limit(settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0, "HEADWATER_MAX_BODY_BYTES")
        body = b"".join(self.pieces(limit))
        delivery = accept(sender, source, key=body, body=body, task=READ_WEBHOOK)
        return Response({name: getattr(delivery, name) for name in ("id", "state", "result", "error")}, 202)


def route(source: AlertSource) -> URLPattern:
    return path(f"{source.name}/", Webhook.as_view(), {"source": source.name}, name=source.name)


urlpatterns = [route(source) for source in ALERT_SOURCES if source.parse]
