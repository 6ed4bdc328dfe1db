# Four trainers on a private network. compose.sh runs this and reports whether all succeeded.
x-environment: &environment
  FLEETFEED_WORLD_SIZE: "4"
  FLEETFEED_COORDINATOR: trainer-0:7000
  FLEETFEED_LISTEN: ":7000"
  FLEETFEED_TOKEN: ${FLEETFEED_TOKEN:?set it to a secret, or use compose.sh}
  FLEETFEED_JOIN_TIMEOUT: ${FLEETFEED_JOIN_TIMEOUT:-120}
  FLEETFEED_LIVENESS_TIMEOUT: ${FLEETFEED_LIVENESS_TIMEOUT:-}
  # Paths inside the containers, such as /work/fleet.pem.
  FLEETFEED_TLS_CERT: ${FLEETFEED_TLS_CERT:-}
  FLEETFEED_TLS_KEY: ${FLEETFEED_TLS_KEY:-}
  FLEETFEED_TLS_CA: ${FLEETFEED_TLS_CA:-}
  FLEETFEED_TLS_NAME: ${FLEETFEED_TLS_NAME:-}

x-trainer: &trainer
  image: ${IMAGE:-fleetfeed}
  command: ${COMMAND:-fleetfeed demo --trainer}
  init: true
  networks: [fleet]
  volumes:
    - type: bind
      source: ${WORK:-.}
      target: /work
      read_only: true
  healthcheck:
    test: [CMD, fleetfeed, health, "127.0.0.1:7000"]
    interval: 10s
    timeout: 10s
    start_period: 60s

services:
  trainer-0:
    <<: *trainer
    environment: {<<: *environment, FLEETFEED_RANK: "0"}
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      network: ${BUILD_NETWORK:-default}
      args:
        BASE_IMAGE: ${BASE_IMAGE:-python:3.13-slim}
        EXTRAS: ${EXTRAS:-}
  trainer-1:
    <<: *trainer
    environment: {<<: *environment, FLEETFEED_RANK: "1"}
  trainer-2:
    <<: *trainer
    environment: {<<: *environment, FLEETFEED_RANK: "2"}
  trainer-3:
    <<: *trainer
    environment: {<<: *environment, FLEETFEED_RANK: "3"}

networks:
  fleet:
    internal: true
