"""Making one thread show what it should, with each message posted once."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals import audit
from approvals.actors import Actor
from approvals.leases import Lease
from incidents.integrations.slack.errors import BAD_TOKEN, Refused, SlackError, Throttled, Unanswered
from incidents.integrations.slack.events import SLACK_FAIL, SLACK_POST, SLACK_UPDATE
from incidents.integrations.slack.messages.blocks import Message, short
from incidents.integrations.slack.messages.client import call, joined_channels, paginate
from incidents.integrations.slack.messages.pauses import start_pause
from incidents.models.slack import SlackMessage

SYSTEM = Actor.system()
EVENT = "headwater_message"
# How far Slack's clock may be behind ours.
CLOCK_SKEW = timedelta(minutes=5)
RETRY_REFUSED_AFTER = timedelta(minutes=1)
# About eight hours of pauses.
MAX_FAULTS = 500


class Thread:
    def __init__(self, lease: Lease, route: str) -> None:
        self.lease = lease
        self.route = route
        self.rows = {row.name: row for row in SlackMessage.objects.filter(topic=lease.key, route=route)}

    @property
    def head(self) -> SlackMessage:
        return self.rows[SlackMessage.HEAD]

    def show(self, name: str, message: Message) -> bool:
        """Whether the message is in Slack, in this version or an earlier one. Sends only what has changed."""
        row = self.rows.setdefault(name, SlackMessage(topic=self.lease.key, route=self.route, name=name))
        up_to_date = row.ts and (row.final or row.digest == message.digest)
        if up_to_date or _was_just_refused(row, message):
            return bool(row.ts)
        try:
            self._send(row, message)
        except Refused as error:
            self._give_up(row, message, error)
            if error.error in BAD_TOKEN and row.faults < MAX_FAULTS:
                # Keep retrying, so that the message is sent as soon as the token is fixed.
                raise start_pause(error, 5 * RETRY_REFUSED_AFTER) from None
        except Unanswered as error:
            if row.faults < MAX_FAULTS:
                row.faults += 1
                self._save(row)
                raise
            self._give_up(row, message, error)
        return bool(row.ts)

    def _send(self, row: SlackMessage, message: Message) -> None:
        if row.unsure_since and not row.ts and self._find_lost_post(row):
            self._record_sent(row, message, SLACK_POST, row.digest)
        if row.ts and row.digest != message.digest:
            self._update(row, message)
        if not row.ts:
            self._post(row, message)

    def _post(self, row: SlackMessage, message: Message) -> None:
        row.unsure_since = timezone.now()
        row.digest = message.digest
        self._save(row)
        reply: dict[str, Any] = {"thread_ts": self.head.ts, "reply_broadcast": message.broadcast}
        try:
            answer = call(
                "chat.postMessage",
                channel=self.head.channel or self.route,
                metadata={"event_type": EVENT, "event_payload": {"id": row.uid.hex}},
                unfurl_links=False,
                unfurl_media=False,
                **({} if row is self.head else reply),
                **message.content,
            )
        except (Refused, Throttled):
            row.unsure_since = None
            self._save(row)
            raise
        row.channel = answer["channel"]
        row.ts = answer["ts"]
        self._record_sent(row, message, SLACK_POST, message.digest)

    def _update(self, row: SlackMessage, message: Message) -> None:
        row.digest = ""
        self._save(row)
        try:
            call("chat.update", channel=row.channel, ts=row.ts, **message.content)
        except Refused as error:
            if error.error != "message_not_found":
                raise
            self._forget_deleted(row)
        else:
            self._record_sent(row, message, SLACK_UPDATE, message.digest)

    def _find_lost_post(self, row: SlackMessage) -> bool:
        """Looks in Slack for a message whose post got no answer. If it is there, notes its channel and `ts`."""
        assert row.unsure_since is not None
        since = {"oldest": f"{(row.unsure_since - CLOCK_SKEW).timestamp():.6f}", "include_all_metadata": True}
        try:
            if row is self.head:
                channel = joined_channels().get(self.route, self.route)
                messages = paginate("conversations.history", "messages", channel=channel, **since)
            else:
                channel = self.head.channel
                messages = paginate("conversations.replies", "messages", channel=channel, ts=self.head.ts, **since)
            for posted in messages:
                if (posted.get("metadata") or {}).get("event_payload", {}).get("id") == row.uid.hex:
                    row.channel = channel
                    row.ts = posted["ts"]
                    break
        except Refused as error:
            if error.error in BAD_TOKEN:
                raise
            # If the app may not read the history, it posts again: a duplicate is better than no message.
        return bool(row.ts)

    def _forget_deleted(self, row: SlackMessage) -> None:
        """Someone deleted the message in Slack. If it was the first of its thread, a new thread is started."""
        if row is self.head:
            with self.lease.commit():
                SlackMessage.objects.filter(topic=row.topic, route=row.route).exclude(pk=row.pk).delete()
            self.rows = {row.name: row}
            row.created_at = timezone.now()
        row.ts = ""

    def _record_sent(self, row: SlackMessage, message: Message, action: str, digest: str) -> None:
        row.digest = digest
        row.final = message.final and digest == message.digest
        row.unsure_since = None
        row.refused_at = None
        row.error = ""
        row.faults = 0
        after = {"summary": short(f"In {self.route}: {message.summary}", 300), "message": row.name, "ts": row.ts}
        with self.lease.commit(progress=True):
            row.save()
            audit.record(SYSTEM, action, row.topic, after=after)

    def _give_up(self, row: SlackMessage, message: Message, error: SlackError) -> None:
        """Audits each reason only once, because a new audit entry queues this topic to be sent again."""
        repeated = row.error == str(error)
        row.error = str(error)
        row.faults += 1
        row.refused_at = timezone.now()
        row.refused_digest = message.digest
        with self.lease.commit():
            row.save()
            if not repeated:
                after = {"reason": f"Nothing was sent to {self.route}. {error}", "message": row.name}
                audit.record(SYSTEM, SLACK_FAIL, row.topic, after=after)

    def _save(self, row: SlackMessage) -> None:
        with self.lease.commit():
            row.save()


def _was_just_refused(row: SlackMessage, message: Message) -> bool:
    if row.refused_at is None or row.refused_digest != message.digest:
        return False
    return timezone.now() < row.refused_at + RETRY_REFUSED_AFTER
