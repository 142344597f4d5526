"""POST /hooks/dbt/: a run's artifacts, as `headwater send dbt` uploads them."""

from django.urls import path
from rest_framework.request import Request
from rest_framework.response import Response

from incidents.alerts.intake.large_json import artifact_limit, pack
from incidents.alerts.intake.uploads import UploadView
from incidents.alerts.services.deliveries import accept
from incidents.integrations.dbt.source import DBT
from incidents.integrations.dbt.tasks import READ_DBT


class Dbt(UploadView):
    schema = None

    def post(self, request: Request) -> Response:
        """A repeat is answered with what came of the first."""
        sender = self.sender()
        limit = artifact_limit()
        packed = pack(self.pieces(limit), limit)
        delivery = accept(sender, DBT.name, packed.digest, packed.body, READ_DBT)
        return Response({name: getattr(delivery, name) for name in ("id", "state", "result", "error")}, 202)


urlpatterns = [path("dbt/", Dbt.as_view(), name="dbt")]
