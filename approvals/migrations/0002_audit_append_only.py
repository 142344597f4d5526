"""Plain SQL, because any session can switch a pgtrigger off with `SET pgtrigger.ignore`."""

from django.db import migrations

INSTALL = """
CREATE FUNCTION approvals_audit_append_only() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'The audit log is append-only';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON approvals_auditentry
FOR EACH STATEMENT EXECUTE FUNCTION approvals_audit_append_only();
"""


class Migration(migrations.Migration):
    dependencies = [("approvals", "0001_initial")]
    operations = [migrations.RunSQL([INSTALL], ["DROP FUNCTION approvals_audit_append_only CASCADE"])]
