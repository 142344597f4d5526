# Joins the network of `datahub docker quickstart`, where DataHub is http://datahub-gms:8080:
#   docker compose -f docker-compose.yml -f docker-compose.datahub.yml up --build --detach

x-joined: &joined
  networks: [default, datahub]

services:
  web: *joined
  worker-read: *joined
  worker-write: *joined
  worker-recovery: *joined
  worker-messages: *joined
  worker-assistants: *joined

networks:
  datahub:
    name: ${DATAHUB_NETWORK:-datahub_network}
    external: true
