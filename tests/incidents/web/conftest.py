import pytest

from approvals.models import Plan
from incidents.models import Incident, Recall
from tests.incidents.web.browser import Browser


@pytest.fixture
def browser(make_user):
    """`browser("responder")` is signed in as a new user with those roles."""
    return lambda *roles, **options: Browser(make_user(*roles, **options))


@pytest.fixture
def incident(desk):
    """The demo's failed job, diagnosed for the desk's responder, with its plan pending."""
    return Incident.objects.get(pk=desk.diagnosed(desk.load_demo()["failed-job"].asset)["id"])


@pytest.fixture
def plan(incident):
    return Plan.objects.get(subject=incident.key)


@pytest.fixture
def recall(desk, incident):
    """Mapped, with its contain plan pending."""
    desk.act({"id": incident.pk}, "recall")
    return Recall.objects.get()
