from django.urls import URLPattern, path

from approvals.oidc.settings import CALLBACK
from incidents.web import account, invitations, sso

urlpatterns: list[URLPattern] = [
    path("login/sso/", sso.begin, name="sso"),
    # This address is registered with the provider.
    path(CALLBACK.removeprefix("/"), sso.callback, name="sso_callback"),
    path("account/sso/", account.link_sso, name="link_sso"),
    path("people/invite/", invitations.invite, name="invite"),
    path("people/invitations/<id:invitation_id>/renew/", invitations.renew, name="renew_invitation"),
    path("people/invitations/<id:invitation_id>/revoke/", invitations.revoke, name="revoke_invitation"),
    path("invitations/<secret>/", invitations.accept, name="invitation"),
]
