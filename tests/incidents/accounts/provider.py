"""oidc-provider-mock on loopback. It knows nothing of PKCE, so that check is added, and so are ways to misbehave."""

import base64
import hashlib
from urllib.parse import urlsplit

import flask
import oidc_provider_mock
import requests
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from joserfc import jws, jwt
from joserfc.jwk import RSAKey
from oidc_provider_mock._app import OpenIDCode
from werkzeug.serving import make_server

from tests.incidents.web.browser import Browser

CALLBACK = "http://127.0.0.1:8000/login/sso/callback/"


def signing_key():
    return RSAKey.import_key(flask.g.oidc_provider_mock_storage.jwk.as_dict(is_private=True))


# The mock was written for an older server side of authlib. These give it the newer names; our client uses none.
FlaskOAuth2Request.data = property(lambda request: request.payload.data)
FlaskOAuth2Request.redirect_uri = property(lambda request: request.payload.redirect_uri)
OpenIDCode.get_client_claims = lambda self, client: {"iss": flask.request.host_url.rstrip("/")}
OpenIDCode.get_client_algorithm = lambda self, client: "RS256"
OpenIDCode.resolve_client_private_key = lambda self, client: signing_key()


class Provider:
    def __init__(self, callback=CALLBACK):
        app = oidc_provider_mock.app(require_client_registration=True, require_nonce=True)
        app.before_request(self._check_pkce)
        app.after_request(self._misbehave)
        self.server = make_server("127.0.0.1", 0, app)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.client = app.test_client().post("/oauth2/clients", json={"redirect_uris": [callback]}).json
        self.challenges = set()
        self.behave()

    def behave(self):
        # Claims to put in the ID token, or with None to leave out; another signer; and what discovery says.
        self.claims = {}
        self.sign = None
        self.metadata = {}

    def authorize(self, address, subject, **claims):
        """Where the provider sends the browser back to."""
        requests.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()
        answer = requests.post(address, {"sub": subject}, allow_redirects=False)
        assert answer.is_redirect, answer.text[:300]
        return urlsplit(answer.headers["Location"])._replace(scheme="", netloc="").geturl()

    def begin(self, browser, url="/login/"):
        link = browser.open(url).one("main").one("a", css="primary")
        return browser.client.get(link["href"]).url

    def sign_in(self, subject="s-1", url="/login/", **claims):
        browser = Browser()
        browser.open(self.authorize(self.begin(browser, url), subject, **claims))
        return browser

    def _check_pkce(self):
        request = flask.request
        if request.path == "/oauth2/authorize" and request.args.get("code_challenge_method") == "S256":
            self.challenges.add(request.args["code_challenge"])
        if request.path == "/oauth2/token":
            digest = hashlib.sha256(request.form.get("code_verifier", "").encode()).digest()
            if base64.urlsafe_b64encode(digest).decode().rstrip("=") not in self.challenges:
                return {"error": "invalid_grant", "error_description": "PKCE failed"}, 400
        return None

    def _misbehave(self, response):
        body = response.json if response.is_json else {}
        if "issuer" in body:
            response.data = flask.json.dumps(body | self.metadata)
        if "id_token" in body and (self.claims or self.sign):
            token = jws.extract_compact(body["id_token"].encode())
            claims = {name: one for name, one in (flask.json.loads(token.payload) | self.claims).items() if one}
            sign = self.sign or (lambda header, claims: jwt.encode(header, claims, signing_key()))
            response.data = flask.json.dumps(body | {"id_token": sign(token.headers(), claims)})
        return response
