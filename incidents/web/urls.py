from django.urls import path, register_converter
from django.urls.converters import IntConverter

from approvals.models import Verdict
from incidents.web import (
    account,
    audit,
    holds,
    incident,
    incident_form,
    incident_list,
    login,
    overruling,
    people,
    plans,
    recall,
    watches,
)
from incidents.web.paging import ID


class IdConverter(IntConverter):
    regex = ID


register_converter(IdConverter, "id")

app_name = "web"

urlpatterns = [
    path("", incident_list.incident_list, name="home"),
    path("login/", login.login, name="login"),
    path("logout/", login.logout, name="logout"),
    path("welcome/<secret>/", login.first_admin, name="welcome"),
    path("incidents/", incident_list.incident_list, name="incidents"),
    path("incidents/new/", incident_form.new_incident, name="new_incident"),
    # This address is written into DataHub.
    path("incidents/<id:pk>/", incident.incident, name="incident"),
    *(path(f"incidents/<id:pk>/{verb}/", incident.act, {"verb": verb}, name=verb) for verb in incident.ACTIONS),
    path("incidents/<id:pk>/overrule/", overruling.overrule, name="overrule"),
    # So is this one.
    path("incidents/<id:pk>/recall/", recall.recall, name="recall"),
    path("incidents/<id:pk>/recall/start/", incident.recall, name="start_recall"),
    *(path(f"incidents/<id:pk>/recall/{verb}/", recall.act, {"verb": verb}, name=verb) for verb in recall.ACTIONS),
    path("holds/", holds.holds, name="holds"),
    path("holds/<id:pk>/", holds.hold, name="hold"),
    path("holds/<id:pk>/waive/", holds.waive, name="waive"),
    path("holds/<id:pk>/rollback/", holds.roll_back, name="rollback"),
    path("watches/", watches.watches, name="watches"),
    path("incidents/<id:pk>/diagnoses/<id:record_id>/", incident.earlier_diagnosis, name="diagnosis"),
    path("approvals/", plans.queue, name="approvals"),
    path("plans/<id:pk>/", plans.plan, name="plan"),
    *(path(f"plans/<id:pk>/{each}/", plans.decide, {"verdict": each}, name=each.value) for each in Verdict),
    path("plans/<id:pk>/changes/", plans.changes, name="changes"),
    path("plans/<id:pk>/retry/", plans.retry, name="retry"),
    path("audit/", audit.audit_log, name="audit"),
    path("account/", account.account, name="account"),
    path("account/password/", account.change_password, name="change_password"),
    path("account/tokens/", account.create_token, name="create_token"),
    path("tokens/<id:token_id>/revoke/", account.revoke_token, name="revoke_token"),
    path("people/", people.everyone, name="people"),
    path("people/add/", people.add_person, name="add_person"),
    path("people/tokens/", people.create_service_token, name="create_service_token"),
    path("people/<id:pk>/", people.person, name="person"),
    path("people/<id:pk>/grant/", people.change_role, {"grant": True}, name="grant_role"),
    path("people/<id:pk>/revoke/", people.change_role, {"grant": False}, name="revoke_role"),
    path("people/<id:pk>/activate/", people.change_activity, {"active": True}, name="activate"),
    path("people/<id:pk>/deactivate/", people.change_activity, {"active": False}, name="deactivate"),
]
