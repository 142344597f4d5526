"""The WSGI entry point of the baseline in `bare`."""

from importlib import import_module

from django.core.wsgi import get_wsgi_application

application = get_wsgi_application()
# Its models load only once Django is set up.
import_module("evaluation.benchmarks.bare")
