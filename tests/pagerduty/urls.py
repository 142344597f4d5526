from headwater import urls
from incidents.web import pagerduty_link

urlpatterns = [*pagerduty_link.urlpatterns, *urls.urlpatterns]
