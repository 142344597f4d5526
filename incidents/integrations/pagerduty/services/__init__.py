"""PagerDuty's API, an incident's pages, commands in notes, and linking PagerDuty users to ours."""
