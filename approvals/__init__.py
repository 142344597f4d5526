"""Who may do what, and the record of it. Of data it knows only the names of plan kinds, roles and queues."""
