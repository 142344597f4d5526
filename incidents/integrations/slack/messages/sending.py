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
from incidents.integrations.slack.messages.client import call, joined_channels, listed
from incidents.integrations.slack.messages.pauses import step_aside
from incidents.models.slack import SlackMessage

SYSTEM = Actor.system()
EVENT = "headwater_message"
# Slack's clock against ours; and how long the same refused content is left alone.
SKEW = timedelta(minutes=5)
REST = timedelta(minutes=1)
# About eight hours of pauses.
MOST_FAULTS = 500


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
        shown = row.ts and (row.final or row.digest == message.digest)
        resting = row.refused_at and timezone.now() < row.refused_at + REST and row.refused_digest == message.digest
        if shown or resting:
            return bool(row.ts)
        try:
            self._send(row, message)
        except Refused as error:
            self._give_up(row, message, error)
            if error.error in BAD_TOKEN and row.faults < MOST_FAULTS:
                # It goes out by itself once the token is mended.
                raise step_aside(error, 5 * REST) from None
        except Unanswered as error:
            if row.faults < MOST_FAULTS:
                row.faults += 1
                self._save(row)
                raise
            self._give_up(row, message, error)
        return bool(row.ts)

    def _send(self, row: SlackMessage, message: Message) -> None:
        if row.unsure_since and not row.ts and self._find(row):
            self._sent(row, message, SLACK_POST, row.digest)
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
        row.channel, row.ts = answer["channel"], answer["ts"]
        self._sent(row, message, SLACK_POST, message.digest)

    def _update(self, row: SlackMessage, message: Message) -> None:
        row.digest = ""
        self._save(row)
        try:
            call("chat.update", channel=row.channel, ts=row.ts, **message.content)
        except Refused as error:
            if error.error != "message_not_found":
                raise
            self._forget(row)
        else:
            self._sent(row, message, SLACK_UPDATE, message.digest)

    def _find(self, row: SlackMessage) -> bool:
        assert row.unsure_since is not None
        since = {"oldest": f"{(row.unsure_since - SKEW).timestamp():.6f}", "include_all_metadata": True}
        try:
            if row is self.head:
                channel = joined_channels().get(self.route, self.route)
                messages = listed("conversations.history", "messages", channel=channel, **since)
            else:
                channel = self.head.channel
                messages = listed("conversations.replies", "messages", channel=channel, ts=self.head.ts, **since)
            for found in messages:
                if (found.get("metadata") or {}).get("event_payload", {}).get("id") == row.uid.hex:
                    row.channel, row.ts = channel, found["ts"]
                    break
        except Refused as error:
            if error.error in BAD_TOKEN:
                raise
            # An app that may not look posts again: a second thread is better than none. The doctor warns of it.
        return bool(row.ts)

    def _forget(self, row: SlackMessage) -> None:
        """Someone deleted it. Without its head, a thread begins anew."""
        if row is self.head:
            with self.lease.commit():
                SlackMessage.objects.filter(topic=row.topic, route=row.route).exclude(pk=row.pk).delete()
            self.rows = {row.name: row}
            row.created_at = timezone.now()
        row.ts = ""

    def _sent(self, row: SlackMessage, message: Message, action: str, digest: str) -> None:
        row.digest, row.final = digest, message.final and digest == message.digest
        row.unsure_since = None
        row.refused_at = None
        row.error = ""
        row.faults = 0
        after = {"summary": short(f"In {self.route}: {message.summary}", 300), "message": row.name, "ts": row.ts}
        with self.lease.commit(progress=True):
            row.save()
            audit.record(SYSTEM, action, row.topic, after=after)

    def _give_up(self, row: SlackMessage, message: Message, error: SlackError) -> None:
        """Audits a reason once: the entry is itself news, and brings this topic round again."""
        repeated, row.error, row.faults = row.error == str(error), str(error), row.faults + 1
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
