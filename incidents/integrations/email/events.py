"""The events of email."""

from incidents.events import declare

EMAIL_SEND = declare("email.send", "Email sent to {to}", detail="summary")
EMAIL_DELAY = declare("email.delay", "Email not confirmed; trying again", tone="warn", detail="reason")
EMAIL_FAIL = declare("email.fail", "Could not send an email", tone="bad", detail="reason")
