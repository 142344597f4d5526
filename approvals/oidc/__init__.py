"""Single sign-on by OpenID Connect. `settings` and `provider` need no Django."""
