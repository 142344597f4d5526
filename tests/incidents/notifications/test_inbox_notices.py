from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.actors import Actor, Channel
from incidents.alerts.services.receiving import receive_alerts
from incidents.alerts.source import Incoming
from incidents.models import Cursor
from tests.incidents.integrations.slack.conftest import (
    route,  # noqa: F401
    slack,  # noqa: F401
)
from tests.incidents.notifications.test_mail import (
    TEAM,
    mailbox,  # noqa: F401
)


def send(world, *names):
    receive_alerts(Actor.outside("", Channel.API), "dbt", [Incoming(asset=name) for name in names])
    world.settle()


def test_the_fallback_gets_one_notice_for_many_and_none_for_repeats(world, mailbox):  # noqa: F811
    send(world, *[f"nowhere_{number}" for number in range(7)] * 2)
    assert mailbox.openings() == ["7 new alerts name no known asset."]
    assert mailbox.recipients == [TEAM]
    assert "• nowhere_0 (from dbt)\n" in mailbox.messages[0].get_content().replace("\r", "")
    send(world, "nowhere_1", "elsewhere")
    assert len(mailbox.messages) == 1
    Cursor.objects.filter(name="inbox").update(changed_at=timezone.now() - timedelta(minutes=16))
    world.settle()
    assert mailbox.openings()[1:] == ["1 new alert names no known asset."]


@pytest.mark.usefixtures("mailbox")
def test_in_slack_a_name_in_the_notice_stays_text(slack, world):  # noqa: F811
    world.configure(fallback={"slack": "#data"})
    send(world, "<!channel>")
    (message,) = slack.messages
    assert message["text"] == "1 new alert names no known asset."
    assert "• &lt;!channel&gt; (from dbt)" in message["blocks"][1]["text"]["text"]
