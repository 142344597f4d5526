"""A browser without JavaScript: it follows links and sends a page's own forms, CSRF token and all."""

from html.parser import HTMLParser
from urllib.parse import urljoin

from django.test import Client

VOID = {"br", "img", "input", "link", "meta", "wbr"}


class Element:
    def __init__(self, tag, attributes=(), parent=None):
        self.tag = tag
        self.attributes = dict(attributes)
        self.parent = parent
        self.children = []

    def __getitem__(self, name):
        return self.attributes[name]

    def has(self, name):
        return name in self.attributes

    @property
    def text(self):
        return " ".join(self._raw().split())

    def _raw(self):
        return "".join(child if isinstance(child, str) else child._raw() for child in self.children)

    def all(self, tag=None, css=None, **wanted):
        found = []
        for child in self.children:
            if isinstance(child, Element):
                classes = child.attributes.get("class", "").split()
                if tag in (None, child.tag) and css in (None, *classes) and wanted.items() <= child.attributes.items():
                    found.append(child)
                found += child.all(tag, css, **wanted)
        return found

    def one(self, tag=None, css=None, **wanted):
        [found] = self.all(tag, css, **wanted)
        return found

    def buttons(self, label):
        return [button for button in self.all("button") if button.text == label]


class Page(Element, HTMLParser):
    def __init__(self, response):
        Element.__init__(self, "page")
        HTMLParser.__init__(self)
        self.response = response
        self.status = response.status_code
        self._open = self
        self.url = response.wsgi_request.get_full_path()
        self.feed(response.content.decode())

    @property
    def refreshes(self):
        return self.one("body").has("data-refresh")

    def handle_starttag(self, tag, attrs):
        element = Element(tag, attrs, self._open)
        self._open.children.append(element)
        if tag not in VOID:
            self._open = element

    def handle_endtag(self, tag):
        assert tag == self._open.tag, f"</{tag}> closes <{self._open.tag}> in {self.url}"
        self._open = self._open.parent

    def handle_data(self, data):
        self._open.children.append(data)


class Browser:
    def __init__(self, user=None):
        self.user = user
        self.client = Client(enforce_csrf_checks=True)
        if user:
            self.client.force_login(user, "django.contrib.auth.backends.ModelBackend")

    def open(self, url, **query):
        self.page = Page(self.client.get(url, query or None, follow=True))
        return self.page

    def follow(self, link):
        return self.open(urljoin(self.page.url, link["href"]))

    def press(self, button, **typed):
        """Takes a button of the last page, or its label."""
        [button] = self.page.buttons(button) if isinstance(button, str) else [button]
        assert not button.has("disabled")
        form = button
        while form.tag != "form":
            form = form.parent
        values = {}
        for field in (*form.all("input"), *form.all("textarea"), button):
            if field.has("name") and (field.attributes.get("type") != "checkbox" or field.has("checked")):
                values.setdefault(field["name"], []).append(field.attributes.get("value", ""))
        for select in form.all("select"):
            values[select["name"]] = [option["value"] for option in select.all("option") if option.has("selected")]
        named = {field["name"] for field in form.all() if field.has("name")}
        assert named.issuperset(typed)
        url = form.attributes.get("action", self.page.url)
        self.page = Page(self.client.post(url, values | typed, follow=True))
        return self.page

    def post(self, url, **values):
        """What no form on the page would send."""
        self.client.cookies["csrftoken"] = token = "t" * 32
        return self.client.post(url, {"csrfmiddlewaretoken": token, **values})

    def sign_in(self, username, password, url="/login/"):
        self.open(url)
        return self.press("Sign in", username=username, password=password)
