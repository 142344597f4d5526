"""Headers for every response, and limits on what a page is sent."""

import codecs
from collections.abc import Callable

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.http import HttpRequest, HttpResponseBase

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; img-src 'self'"
)
HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=(), payment=(), usb=()",
}


class Safeguards:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        # Swagger UI's stylesheet embeds its icons.
        swagger = request.resolver_match and request.resolver_match.view_name == "api:docs"
        response.setdefault("Content-Security-Policy", f"{POLICY} data:" if swagger else POLICY)
        for name, value in HEADERS.items():
            response.setdefault(name, value)
        return response

    def process_view(self, request: HttpRequest, *_: object) -> None:
        """Runs before the CSRF check, which reads the body."""
        if not request.resolver_match or request.resolver_match.app_name != "web":
            return
        # Django's own limit leaves out uploaded files.
        length = request.META.get("CONTENT_LENGTH") or "0"
        if str(length).isdecimal() and float(length) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            raise RequestDataTooBig("The request's body is over HEADWATER_MAX_BODY_BYTES.")
        # Django would decode by any codec that the client names, and some give text that cannot be stored.
        if request.encoding and codecs.lookup(request.encoding).name != "utf-8":
            raise BadRequest("Send forms as UTF-8.")
