import pytest


class Pipeline:
    """The desk behind a real HTTP server, with the demo's failed job diagnosed."""

    def __init__(self, desk, url, token):
        self.desk = desk
        self.url = url
        self.settings = {"HEADWATER_URL": url, "HEADWATER_TOKEN": token}
        self.incident = desk.diagnosed(desk.load_demo()["failed-job"].asset)

    def recall(self):
        self.incident = self.desk.act(self.incident, "recall")


@pytest.fixture
def pipeline(live_server, desk, make_token):
    return Pipeline(desk, live_server.url, make_token(scopes=["read"]))
